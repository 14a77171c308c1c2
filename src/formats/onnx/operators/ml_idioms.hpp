#pragma once

#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/node_context.hpp"

// Phrases that the operators of ai.onnx.ml share. Their data has a row for each sample.
namespace ferrule::onnx {

/// A list attribute as a vector, or an empty handle if it is left out or empty.
template <class List>
Tensor find_vector(NodeContext& node, std::string_view name) {
  const List list = node.list<List>(name);
  if (list.empty()) return {};
  if constexpr (std::same_as<List, Strings>) {
    return Tensor::of_strings({std::ssize(list)}, list);
  } else {
    return make_tensor({std::ssize(list)}, list);
  }
}

/// The one of these alternative attributes that is given.
Tensor one_of(std::string_view what, std::initializer_list<Tensor> alternatives);
/// An attribute of reals as a constant of this shape, in which one length may be -1.
Value parameters(NodeContext& node, std::string_view name, const Shape& shape);

/// A vector is one row.
Value as_rows(Value x);
/// `x`, whose last axis must have this length. A length of 1 would otherwise broadcast unnoticed.
Value with_columns(Value x, int64_t count);

/// For each row of `x`, its product with each row of `others`.
Value dot_rows(Value x, Value others);

/// The attribute "post_transform", in the order in which TreeEnsemble numbers them.
enum class Transform : uint8_t { none, softmax, logistic, softmax_zero, probit };
Transform transform_of(NodeContext& node);
Value transformed(Value scores, Transform transform);

/// The vector of a classifier's labels, which are in `integers_name` unless they are strings.
Value class_labels(NodeContext& node, std::string_view integers_name);
/// The scores of two classes, from a column of the second one's.
Value mirrored(Value score);
/// For each row, the label with the highest score, or the first of those.
Value best_label(Value labels, Value scores);

}  // namespace ferrule::onnx
