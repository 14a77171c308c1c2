#include "ops/sorting.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

Values lower_top_k(NodeContext& node) {
  node.ignore({"sorted"});  // where any order will do, a sorted one does
  const Value x = node.input(0);
  const ops::TopK op{node.axis(x, -1), !node.flag("largest", true)};
  return node.graph().add_node(op, {x, node.operand(1, "k", 10)});
}

Values lower_unique(NodeContext& node) {
  Value x = node.input(0);
  if (!node.find<int64_t>("axis")) x = flattened(x);
  const int64_t axis = node.axis(x, 0);
  Axes order = ending_with(axis, all_axes(x.rank()));
  std::ranges::rotate(order, order.end() - 1);
  const Value rows = merge_axes(transpose(x, order), 1, x.rank());

  const Values groups = node.graph().add_node(ops::GroupRows{node.flag("sorted", true)}, {rows});
  const auto per_group = [&](Value buffer) {
    return slice(buffer, 0, integers(node.graph(), {0}), groups[0]);
  };
  const Value firsts = per_group(groups[2]);
  return {take(x, axis, firsts), firsts, groups[1], per_group(groups[3])};
}

constexpr Lowering kSortingTable[] = {
    {"TopK", lower_top_k},
    {"Unique", lower_unique},
};

}  // namespace

extern constexpr Family kSortingOperators = kSortingTable;

}  // namespace ferrule::onnx
