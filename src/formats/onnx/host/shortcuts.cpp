#include "formats/onnx/host/shortcuts.hpp"

#include <algorithm>

#include "formats/onnx/domain.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/node_context.hpp"
#include "ops/indexing.hpp"

namespace ferrule::onnx {
namespace {

using Names = std::vector<std::string>;

bool is(const OnnxNode* node, std::string_view op_type, size_t inputs) {
  return node != nullptr && node->op_type == op_type && is_standard(node->domain) &&
         node->inputs.size() == inputs && std::ranges::count(node->inputs, "") == 0;
}

// The items of a sequence that was put together one by one.
std::optional<Names> items_of(const std::string& sequence, const Producers& producer_of) {
  Names appended;
  const OnnxNode* node = producer_of(sequence);
  for (; is(node, "SequenceInsert", 2); node = producer_of(node->inputs[0])) {
    appended.push_back(node->inputs[1]);
  }
  if (node == nullptr) return std::nullopt;
  if (!is(node, "SequenceEmpty", 0) && !is(node, "SequenceConstruct", node->inputs.size())) {
    return std::nullopt;
  }
  Names items = node->inputs;
  items.insert(items.end(), appended.rbegin(), appended.rend());
  return items.empty() ? std::nullopt : std::optional(items);
}

Value join_items(const OnnxNode& node, Values items) {
  NodeContext context(node, {}, 0, items.front().graph());
  const bool adds_axis = context.flag("new_axis");
  const int64_t axis =
      resolve_axis(context.get<int64_t>("axis"), items.front().rank() + (adds_axis ? 1 : 0));
  if (adds_axis) {
    for (Value& item : items) item = unsqueeze(item, {axis});
  }
  return concat(items, axis);
}

int64_t position_in(Value position) {
  return constant_integers(as_scalar(position), "the position").front();
}

// Inputs: the position, and then those of the SplitToSequence.
Value part_of_split(const OnnxNode& split, const Values& inputs) {
  const Value x = inputs[1];
  Graph& graph = x.graph();
  NodeContext context(split, {}, 0, graph);
  const int64_t axis = context.axis(x, 0);
  const bool keeps_axis = context.flag("keepdims", true) || inputs.size() > 2;
  const Value given =
      inputs.size() > 2 ? cast(inputs[2], element::i64) : as_scalar(integers(graph, {1}));

  // Where each part starts, and where the last one ends.
  Values bounds{integers(graph, {0})};
  if (given.rank() == 0) {
    const int64_t each = position_in(given), total = x.shape()[axis].value();
    require(each > 0, "a part cannot have the length {}", each);
    const int64_t start = ops::position_of(position_in(inputs[0]), ceil_div(total, each)) * each;
    const Value part = slice(x, axis, start, std::min(start + each, total));
    return keeps_axis ? part : squeeze(part, {axis});
  }
  const int64_t count = given.shape()[0].value();
  for (int64_t i = 0; i < count; ++i) bounds.push_back(bounds.back() + pick(given, {i}));
  const std::optional<Dims>& total = bounds.back().info().contents;
  require(!total || may_equal(total->front(), x.shape()[axis]),
          "the lengths do not add up to axis {} of {}", axis, x.shape());
  const int64_t index = ops::position_of(position_in(inputs[0]), count);
  return slice(x, axis, bounds[index], bounds[index + 1]);
}

}  // namespace

std::optional<Shortcut> find_shortcut(const OnnxNode& node, const Producers& producer_of) {
  const bool picks = is(&node, "SequenceAt", 2);
  if (!picks && !is(&node, "ConcatFromSequence", 1)) return std::nullopt;
  if (std::optional<Names> items = items_of(node.inputs[0], producer_of)) {
    if (!picks) return Shortcut{*items, std::bind_front(join_items, std::cref(node))};
    items->push_back(node.inputs[1]);
    return Shortcut{
        *items, [](const Values& inputs) {
          return inputs[ops::position_of(position_in(inputs.back()), std::ssize(inputs) - 1)];
        }};
  }
  const OnnxNode* split = producer_of(node.inputs[0]);
  if (!picks || (!is(split, "SplitToSequence", 1) && !is(split, "SplitToSequence", 2))) {
    return std::nullopt;
  }
  Names inputs = split->inputs;
  inputs.insert(inputs.begin(), node.inputs[1]);
  return Shortcut{inputs, std::bind_front(part_of_split, std::cref(*split))};
}

}  // namespace ferrule::onnx
