#include "formats/onnx/openvino/operands.hpp"
#include "ops/indexing.hpp"
#include "ops/sorting.hpp"

namespace ferrule::onnx::openvino {
namespace {

Values reduce_as(const char* op_type, NodeContext& node) {
  return {Delegate(op_type)
              .set("keepdims", node.integer("keep_dims", 0))
              .set("noop_with_empty_axes", 1)({node.input(0), list_input(node, 1)})};
}

Values lower_cum_sum(NodeContext& node) {
  const Value axis = node.optional_input(1) ? list_input(node, 1) : integers(node.graph(), {0});
  return {Delegate("CumSum").with<int64_t>(node, {"exclusive", "reverse"})({node.input(0), axis})};
}

Values lower_top_k(NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0);
  const ops::TopK op{node.axis(x, -1), node.choice<bool>("mode", {{"max", false}, {"min", true}})};
  const Value count = min(list_input(node, 1), length_of(x, op.axis));
  Values top = graph.add_node(op, {x, count});
  if (node.choice<bool>("sort", {{"value", false}, {"none", false}, {"index", true}})) {
    top[1] = graph.add(ops::TopK{op.axis, /*takes_least=*/true}, {top[1], count});
    top[0] = graph.add(ops::GatherElements{op.axis}, {x, top[1]});
  }
  return {top[0], cast(top[1], type_attribute(node, "index_element_type", element::i32))};
}

Values lower_unique(NodeContext& node) {
  Delegate unique("Unique");
  if (node.optional_input(1)) unique.set("axis", axis_input(node, 1, node.input(0).rank()));
  const Values found = unique.with<int64_t>(node, {"sorted"}).lower({node.input(0)}, 4);
  const element::Type indices = type_attribute(node, "index_element_type", element::i64);
  return {found[0], cast(found[1], indices), cast(found[2], indices),
          cast(found[3], type_attribute(node, "count_element_type", element::i64))};
}

// For each number, how many of the bounds it is past. They lie along the last axis.
Value count_passed(NodeContext& node, Value bounds, Value numbers, bool passes_equal) {
  const int64_t last = numbers.rank();
  if (bounds.type() != numbers.type()) {
    bounds = cast(bounds, element::f64);
    numbers = cast(numbers, element::f64);
  }
  if (bounds.rank() > 1) bounds = unsqueeze(bounds, {last - 1});
  const Value is_past = (passes_equal ? less_equal : less)(bounds, unsqueeze(numbers, {last}));
  const Value ones = cast(is_past, type_attribute(node, "output_type", element::i64));
  return squeeze(reduce(ReduceKind::sum, ones, {last}), {last});
}

Values lower_bucketize(NodeContext& node) {
  return {count_passed(node, node.input(1), node.input(0), !node.flag("with_right_bound", true))};
}

Values lower_search_sorted(NodeContext& node) {
  return {count_passed(node, node.input(0), node.input(1), node.flag("right_mode"))};
}

constexpr Lowering kReducingLayerTable[] = {
    {"Bucketize", lower_bucketize},
    {"CumSum", lower_cum_sum},
    {"ReduceL1", [](NodeContext& node) { return reduce_as("ReduceL1", node); }},
    {"ReduceL2", [](NodeContext& node) { return reduce_as("ReduceL2", node); }},
    {"ReduceLogicalAnd", [](NodeContext& node) { return reduce_as("ReduceMin", node); }},
    {"ReduceLogicalOr", [](NodeContext& node) { return reduce_as("ReduceMax", node); }},
    {"ReduceMax", [](NodeContext& node) { return reduce_as("ReduceMax", node); }},
    {"ReduceMean", [](NodeContext& node) { return reduce_as("ReduceMean", node); }},
    {"ReduceMin", [](NodeContext& node) { return reduce_as("ReduceMin", node); }},
    {"ReduceProd", [](NodeContext& node) { return reduce_as("ReduceProd", node); }},
    {"ReduceSum", [](NodeContext& node) { return reduce_as("ReduceSum", node); }},
    {"SearchSorted", lower_search_sorted},
    {"TopK", lower_top_k},
    {"Unique", lower_unique},
};

}  // namespace

extern constexpr Family kReducingLayers = kReducingLayerTable;

}  // namespace ferrule::onnx::openvino
