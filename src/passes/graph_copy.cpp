#include "passes/graph_copy.hpp"

#include <algorithm>

namespace ferrule {

std::unique_ptr<Graph> copy_graph(
    const Graph& graph,
    const std::function<Values(Graph& copy, const Node& node, const Values& inputs)>& copy_node) {
  auto copy = std::make_unique<Graph>();
  Values copies(graph.value_count());
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    copies[graph.inputs()[i].id()] = copy->add_input(graph.input_ports()[i]);
  }
  for (const Node& node : graph.nodes()) {
    if (node.op.as<Input>() != nullptr) continue;
    Values inputs;
    for (const Value input : node.inputs) inputs.push_back(copies[input.id()]);
    copy->set_origin(node.origin);
    std::ranges::copy(copy_node(*copy, node, inputs), &copies[node.first_value_id]);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    copy->add_output(graph.output_names()[i], copies[graph.outputs()[i].id()]);
  }
  return copy;
}

}  // namespace ferrule
