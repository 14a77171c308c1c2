#include "runtime/planned_values.hpp"

#include <algorithm>

#include "graph/deduce.hpp"

namespace ferrule {

std::vector<bool> planned_values(const Graph& graph) {
  std::vector<bool> is_planned(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const ValueInfo& result = node.outputs.front();
    const bool folds =
        !node.inputs.empty() && !node.op.is_random() &&
        std::ranges::all_of(node.inputs, [&](Value v) { return is_planned[v.id()]; }) &&
        node.outputs.size() == 1 && is_static(result.shape) &&
        product(result.shape).value() <= kMaxContents;
    is_planned[node.first_value_id] = folds || result.constant || result.contents;
  }
  return is_planned;
}

}  // namespace ferrule
