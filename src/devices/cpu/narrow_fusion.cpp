#include "devices/cpu/narrow_fusion.hpp"

#include <map>

#include "devices/cpu/narrow_matrix.hpp"
#include "graph/encoded_weights.hpp"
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
  if (root.op<ops::MatMul>() == nullptr || !is_encoded_weight(root.input(1))) return {};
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

std::unique_ptr<Graph> merge_narrow_products(const Graph& graph) {
  std::multimap<size_t, const Node*> by_left_side;
  for (const Node& node : graph.nodes()) {
    if (node.op.as<NarrowMatMul>() != nullptr) by_left_side.emplace(node.inputs[0].id(), &node);
  }
  auto merged = std::make_unique<Graph>();
  Values copies(graph.value_count());
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    copies[graph.inputs()[i].id()] = merged->add_input(graph.input_ports()[i]);
  }
  for (const Node& node : graph.nodes()) {
    if (copies[node.first_value_id]) continue;
    Values inputs = node.inputs;
    for (Value& input : inputs) input = copies[input.id()];
    merged->set_origin(node.origin);
    if (node.op.as<NarrowMatMul>() == nullptr) {
      std::ranges::copy(merged->add_node(node.op, inputs), &copies[node.first_value_id]);
      continue;
    }
    const auto matrix = std::make_shared<NarrowMatrix>(*node.op.as<NarrowMatMul>()->matrix);
    std::vector<std::pair<const Node*, Interval>> columns{{&node, {0, matrix->columns()}}};
    const auto [first, last] = by_left_side.equal_range(node.inputs[0].id());
    for (const auto& [id, sibling] : std::ranges::subrange(first, last)) {
      const NarrowMatrix& next = *sibling->op.as<NarrowMatMul>()->matrix;
      if (sibling == &node || copies[sibling->first_value_id] || !matrix->can_be_followed_by(next))
        continue;
      columns.emplace_back(sibling,
                           Interval{matrix->columns(), matrix->columns() + next.columns()});
      matrix->append(next);
    }
    const Value whole = merged->add(NarrowMatMul{matrix}, inputs);
    for (const auto& [member, own] : columns) {
      copies[member->first_value_id] =
          columns.size() == 1 ? whole : slice(whole, whole.rank() - 1, own.begin, own.end);
    }
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    merged->add_output(graph.output_names()[i], copies[graph.outputs()[i].id()]);
  }
  return merged;
}

}  // namespace ferrule::cpu
