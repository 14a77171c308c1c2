#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "ferrule/model_builder.hpp"
#include "formats/onnx/attribute_text.hpp"
#include "formats/onnx/domain.hpp"
#include "graph/graph.hpp"

namespace ferrule::onnx {

using Integers = std::vector<int64_t>;
using Reals = std::vector<float>;
using Strings = std::vector<std::string>;

/// Checked access to the node that is being lowered. It notes what the lowering reads, so that an
/// input or attribute that the lowering does not know is refused, never ignored.
///
/// A layer of OpenVINO's IR has its attributes as text, which is parsed as the type that is asked
/// for. Its version alone says which attributes it has, so others mean nothing.
class NodeContext {
 public:
  NodeContext(const OnnxNode& node, Values inputs, int64_t opset, Graph& graph)
      : node_(node), inputs_(std::move(inputs)), opset_(opset), graph_(graph) {}

  Graph& graph() const { return graph_; }
  /// The version of the node's own domain.
  int64_t opset() const { return opset_; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(size_t index) const;

  Value input(size_t index);
  /// An empty handle if the input is left out.
  Value optional_input(size_t index);
  /// For an operator that takes any number of them, but at least one.
  Values inputs();
  /// An input that took the place of an attribute of numbers in the opset `since`.
  Value operand(size_t index, std::string_view name, int64_t since);
  Value optional_operand(size_t index, std::string_view name, int64_t since);

  /// `T` is one of the types of an `Attribute`.
  template <class T>
  std::optional<T> find(std::string_view name) {
    const Attribute* attribute = read(name);
    if (attribute == nullptr) return std::nullopt;
    if constexpr (requires(T value) { parse_attribute("", value); }) {
      if (const auto* text = std::get_if<std::string>(attribute); text != nullptr && is_layer()) {
        T value;
        require(parse_attribute(*text, value), "the attribute '{}' cannot be '{}'", name, *text);
        return value;
      }
    }
    require(std::holds_alternative<T>(*attribute), "the attribute '{}' has the wrong type", name);
    return std::get<T>(*attribute);
  }
  template <class T>
  T get(std::string_view name) {
    std::optional<T> value = find<T>(name);
    if (!value) fail("the attribute '{}' is missing", name);
    return *std::move(value);
  }
  /// Empty if it is left out.
  template <class List>
  List list(std::string_view name) {
    return find<List>(name).value_or(List());
  }
  int64_t integer(std::string_view name, int64_t otherwise);
  /// One that counts something. It is under 2^31, and so can be added to or multiplied by another.
  int64_t count(std::string_view name, int64_t least = 1);
  float real(std::string_view name, float otherwise);
  bool flag(std::string_view name, bool otherwise = false);
  /// The attribute "axis", counted from the front of `x`.
  int64_t axis(Value x, int64_t otherwise);
  /// What a string attribute's value stands for. The first choice is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    const std::optional<std::string> text = find<std::string>(name);
    for (const auto& [spelling, meaning] : choices) {
      if (!text || spells(*text, spelling)) return meaning;
    }
    fail("{} '{}' is not supported", name, text.value_or(""));
  }
  /// Refuses any other value of an integer attribute.
  void require_default(std::string_view name, int64_t value);
  /// For attributes that cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  void require_all_read() const;

 private:
  const Attribute* read(std::string_view name);
  bool is_layer() const { return layer_opset(node_.domain).has_value(); }
  bool spells(std::string_view text, std::string_view spelling) const;

  const OnnxNode& node_;
  Values inputs_;
  int64_t opset_;
  Graph& graph_;
  size_t inputs_read_ = 0;
  std::vector<std::string_view> attributes_read_;
};

/// Counts an axis that may be negative from the front.
int64_t resolve_axis(int64_t axis, int64_t rank);
/// The same for each of a constant list of distinct axes.
Axes resolve_axes(Value axes, int64_t rank);
Axes resolve_axes(Axes axes, int64_t rank);
/// The axes from `first` up to `last`.
Axes axes_between(int64_t first, int64_t last);
/// The elements of a value that decides what the node lowers to. If it is not constant, the node is
/// lowered at run time, for each value anew: right for axes and switches, and far too slow for
/// data.
const Tensor& constant_of(Value value);
Integers constant_integers(Value value, std::string_view what);

}  // namespace ferrule::onnx
