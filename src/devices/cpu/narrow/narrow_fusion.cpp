#include "devices/cpu/narrow/narrow_fusion.hpp"

#include <map>

#include "devices/cpu/narrow/narrow_matrix.hpp"
#include "graph/encoded_weights.hpp"
#include "graph/graph_copier.hpp"
#include "ops/formula.hpp"
#include "ops/indexing.hpp"
#include "ops/quantization.hpp"

namespace ferrule::cpu {

ValueInfo NarrowMatMul::infer(Inputs inputs) const {
  const ValueInfo weights{element::f32, {matrix->depth(), matrix->columns()}};
  const std::array sides{&inputs[0], &weights};
  return ops::MatMul().infer({sides});
}

Value multiply_by_narrow_weights(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::MatMul>() || !is_encoded_weight(root.input(1))) return {};
  NarrowMatMul op{NarrowMatrix::of(root.input(1))};
  if (!op.matrix) return {};
  return root.graph().add(std::move(op), {root.input(0), root.input(1).input(0)});
}

Value gather_before_decoding(Value root, const Uses& /*uses*/) {
  if (root.node().op != ops::Gather{0}) return {};
  const Value table = root.input(0), indices = root.input(1);
  const auto* op = table.op<ops::Dequantize>();
  if (op == nullptr || !is_encoded_weight(table) || (op->block_size > 1 && op->axis == 0))
    return {};
  Graph& graph = root.graph();
  Values inputs = table.node().inputs;
  for (Value& input : inputs) {
    if (input.rank() == 0) continue;
    const bool is_shared = input.shape()[0] != table.shape()[0];
    input = is_shared ? unsqueeze(squeeze(input, {0}), all_axes(indices.rank()))
                      : graph.add(root.node().op, {input, indices});
  }
  const int64_t axis = op->block_size > 1 ? op->axis + indices.rank() - 1 : 0;
  return graph.add(ops::Dequantize{axis, op->block_size}, inputs);
}

std::unique_ptr<Graph> merge_narrow_products(std::unique_ptr<Graph> graph) {
  std::multimap<size_t, const Node*> by_left_side;
  for (const Node& node : graph->nodes()) {
    if (node.op.is<NarrowMatMul>()) by_left_side.emplace(node.inputs[0].id(), &node);
  }
  GraphCopier copier(std::move(graph));
  for (const Node& node : copier.source().nodes()) {
    if (copier.has_copied(node)) continue;
    if (!node.op.is<NarrowMatMul>()) {
      copier.copy(node);
      continue;
    }
    const auto matrix = std::make_shared<NarrowMatrix>(*node.op.as<NarrowMatMul>()->matrix);
    std::vector<std::pair<const Node*, Interval>> columns{{&node, {0, matrix->columns()}}};
    const auto [first, last] = by_left_side.equal_range(node.inputs[0].id());
    for (const auto& [id, sibling] : std::ranges::subrange(first, last)) {
      const NarrowMatrix& next = *sibling->op.as<NarrowMatMul>()->matrix;
      if (sibling == &node || copier.has_copied(*sibling) || !matrix->can_be_followed_by(next))
        continue;
      columns.emplace_back(sibling,
                           Interval{matrix->columns(), matrix->columns() + next.columns()});
      matrix->append(next);
    }
    copier.graph().set_origin(node.origin);
    const Value whole = copier.graph().add(
        NarrowMatMul{matrix}, {copier.copy_of(node.inputs[0]), copier.copy_of(node.inputs[1])});
    for (const auto& [member, own] : columns) {
      copier.replace(member->output(), columns.size() == 1
                                           ? whole
                                           : slice(whole, whole.rank() - 1, own.begin, own.end));
    }
  }
  return std::move(copier).finish();
}

}  // namespace ferrule::cpu
