#include "formats/onnx/operators/node_context.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/script.hpp"
#include "ops/formula.hpp"

namespace ferrule::onnx {

bool NodeContext::wants_output(size_t index) const {
  return index < output_count() && !node_.outputs[index].empty();
}

Value NodeContext::input(size_t index) {
  const Value value = optional_input(index);
  if (!value) fail("input {} is missing", index);
  return value;
}

Value NodeContext::optional_input(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < inputs_.size() ? inputs_[index] : Value();
}

Values NodeContext::inputs() {
  Values values{input(0)};
  for (size_t i = 1; i < inputs_.size(); ++i) values.push_back(input(i));
  return values;
}

Value NodeContext::operand(size_t index, std::string_view name, int64_t since) {
  const Value value = optional_operand(index, name, since);
  if (!value) fail("'{}' is missing", name);
  return value;
}

Value NodeContext::optional_operand(size_t index, std::string_view name, int64_t since) {
  if (opset_ >= since) return optional_input(index);
  const Attribute* attribute = read(name);
  if (attribute == nullptr) return {};
  if (const auto* number = std::get_if<float>(attribute)) {
    return graph_.add_constant(make_tensor<float>({}, {*number}));
  }
  if (const auto* numbers = std::get_if<Reals>(attribute)) {
    return graph_.add_constant(make_tensor({std::ssize(*numbers)}, *numbers));
  }
  if (const auto* number = std::get_if<int64_t>(attribute)) return integers(graph_, {*number});
  return integers(graph_, get<Integers>(name));
}

int64_t NodeContext::integer(std::string_view name, int64_t otherwise) {
  return find<int64_t>(name).value_or(otherwise);
}

int64_t NodeContext::count(std::string_view name, int64_t least) {
  const auto number = get<int64_t>(name);
  require(number >= least && number <= INT32_MAX, "expected a {} from {} to 2^31, found {}", name,
          least, number);
  return number;
}

float NodeContext::real(std::string_view name, float otherwise) {
  return find<float>(name).value_or(otherwise);
}

bool NodeContext::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

int64_t NodeContext::axis(Value x, int64_t otherwise) {
  return resolve_axis(integer("axis", otherwise), x.rank());
}

void NodeContext::require_default(std::string_view name, int64_t value) {
  const int64_t given = integer(name, value);
  require(given == value, "{} {} is not supported", name, given);
}

void NodeContext::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) read(name);
}

void NodeContext::require_all_read() const {
  for (size_t i = inputs_read_; i < inputs_.size(); ++i) {
    require(!inputs_[i], "input {} ('{}') is not supported", i, node_.inputs[i]);
  }
  if (is_layer()) return;
  for (const auto& [name, value] : node_.attributes) {
    // ONNX leaves names that start with two underscores to tools, for their own notes.
    require(std::ranges::count(attributes_read_, name) > 0 || name.starts_with("__"),
            "the attribute '{}' is not supported", name);
  }
}

const Attribute* NodeContext::read(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  attributes_read_.emplace_back(found->first);
  return &found->second;
}

bool NodeContext::spells(std::string_view text, std::string_view spelling) const {
  return text == spelling || (is_layer() && to_upper(text) == to_upper(spelling));
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Axes resolve_axes(Value axes, int64_t rank) {
  return resolve_axes(constant_integers(axes, "the axes"), rank);
}

Axes resolve_axes(Axes axes, int64_t rank) {
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = resolve_axis(*axis, rank);
    require(std::find(axes.begin(), axis, *axis) == axis, "axis {} is given twice", *axis);
  }
  return axes;
}

Axes axes_between(int64_t first, int64_t last) {
  Axes axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

const Tensor& constant_of(Value value) {
  if (!value.constant()) throw NeedsElements(value);
  return value.constant();
}

Integers constant_integers(Value value, std::string_view what) {
  require(!element::is_real(value.type()), "{} must be integers, not {}", what, value.type());
  return to_vector<int64_t>(constant_of(value));
}

}  // namespace ferrule::onnx
