#include "graph/encoded_weights.hpp"

#include <algorithm>

#include "graph/deduce.hpp"

namespace ferrule {

bool is_encoded_weight(Value value) {
  const Node& node = value.node();
  bool decodes = false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].constant()) return false;
    decodes |= node.op.role(i) == Role::encoded;
  }
  return decodes;
}

std::vector<bool> find_decoded_weights(const Graph& graph) {
  std::vector<bool> is_decoded(graph.value_count());
  const auto follows = [&](Value input) -> bool { return is_decoded[input.id()]; };
  for (const Node& node : graph.nodes()) {
    const bool is_derived =
        std::ranges::any_of(node.inputs, follows) &&
        std::ranges::all_of(node.inputs, [&](Value v) { return v.constant() || follows(v); }) &&
        (node.op.has_kernel() || node.op.is_view()) && !node.op.is_random();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Value output = node.output(i);
      is_decoded[output.id()] = is_derived ? is_static(output.shape()) : is_encoded_weight(output);
    }
  }
  return is_decoded;
}

Tensor compute(Value value) {
  if (value.constant()) return value.constant();
  const Node& node = value.node();
  std::vector<ValueInfo> inputs;
  std::vector<const ValueInfo*> pointers;
  inputs.reserve(node.inputs.size());
  pointers.reserve(node.inputs.size());
  for (const Value input : node.inputs) {
    pointers.push_back(&inputs.emplace_back(ValueInfo::of(compute(input))));
  }
  return evaluate(node.op, {pointers}, node.outputs)[value.index()];
}

}  // namespace ferrule
