#include "api/value_names.hpp"

#include <algorithm>

#include "api/ports.hpp"
#include "formats/onnx/topology.hpp"

namespace ferrule {

bool uses_name(const ModelBuilder& model, const std::string& name) {
  const auto is_within = [&](const ModelBuilder* subgraph) { return uses_name(*subgraph, name); };
  const auto makes_it = [&](const OnnxNode& node) {
    return std::ranges::count(node.outputs, name) > 0 ||
           std::ranges::any_of(onnx::subgraphs_of(node), is_within);
  };
  return Ports{model.inputs}.find(name) || Ports{model.outputs}.find(name) ||
         model.weights.contains(name) || std::ranges::any_of(model.nodes, makes_it);
}

void rename_value(ModelBuilder& model, const std::string& from, const std::string& to) {
  for (std::vector<Port>* ports : {&model.inputs, &model.outputs}) {
    for (Port& port : *ports) {
      if (port.get_any_name() != from) continue;
      port = {to, port.get_element_type(), port.get_partial_shape(), port.get_form(),
              port.get_labels()};
    }
  }
  if (auto weight = model.weights.extract(from)) model.weights[to] = weight.mapped();
  for (OnnxNode& node : model.nodes) {
    std::ranges::replace(node.inputs, from, to);
    std::ranges::replace(node.outputs, from, to);
    for (auto& [key, attribute] : node.attributes) {
      auto* subgraph = std::get_if<std::shared_ptr<const ModelBuilder>>(&attribute);
      if (subgraph == nullptr || *subgraph == nullptr) continue;
      const auto renamed = std::make_shared<ModelBuilder>(**subgraph);
      rename_value(*renamed, from, to);
      *subgraph = renamed;
    }
  }
}

}  // namespace ferrule
