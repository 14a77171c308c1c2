#pragma once

#include <algorithm>

#include "formats/onnx/openvino/layers.hpp"
#include "formats/onnx/operators/delegation.hpp"
#include "formats/onnx/operators/idioms.hpp"

// What the layers' inputs and attributes have in common. Integers may be of any type, and a list of
// one may be a scalar.
namespace ferrule::onnx::openvino {

/// As i64.
inline Value index_input(NodeContext& node, size_t index) {
  return cast(node.input(index), element::i64);
}

/// As a vector of i64.
inline Value list_input(NodeContext& node, size_t index) {
  const Value list = index_input(node, index);
  return list.rank() == 1 ? list : reshape(list, Shape{-1});
}

/// Of a list that has an entry or two for each axis.
inline int64_t list_size(Value list) {
  const int64_t size = product(list.shape()).value();
  require(size <= 2 * kMaxRank, "expected numbers for the axes, found {}", list.shape());
  return size;
}

/// One of that kind.
inline Integers constant_list(NodeContext& node, size_t index) {
  const Tensor& list = constant_of(node.input(index));
  list_size(node.input(index));  // which checks it
  return to_vector<int64_t>(list);
}

inline double constant_number(NodeContext& node, size_t index) {
  return to_vector<double>(constant_of(as_scalar(node.input(index)))).front();
}

/// Counted from the front of an array of this rank.
inline Axes axes_input(NodeContext& node, size_t index, int64_t rank) {
  return resolve_axes(constant_list(node, index), rank);
}

inline int64_t axis_input(NodeContext& node, size_t index, int64_t rank) {
  return resolve_axes(as_scalar(node.input(index)), rank).front();
}

inline element::Type type_attribute(NodeContext& node, std::string_view name,
                                    element::Type otherwise) {
  const std::optional<std::string> text = node.find<std::string>(name);
  return text ? type_named(*text) : otherwise;
}

/// Moves the axes from `middle` up to `last` before those from `first` up to `middle`.
inline Value rotate_axes(Value x, int64_t first, int64_t middle, int64_t last) {
  require(0 <= first && first <= middle && middle <= last && last <= x.rank(),
          "expected at least {} axes, found {}", last, x.shape());
  Axes order = all_axes(x.rank());
  std::rotate(order.begin() + first, order.begin() + middle, order.begin() + last);
  return std::ranges::is_sorted(order) ? x : transpose(x, order);
}

/// In the shape of `x`.
inline Value filled_like(Value x, double number) {
  return expand(scalar_like(x, number), shape_of(x));
}

}  // namespace ferrule::onnx::openvino
