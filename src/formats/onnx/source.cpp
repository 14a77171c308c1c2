#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "formats/onnx/lowering.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/onnx/script_writer.hpp"

namespace ferrule::onnx {
namespace {

size_t bytes_of_weights(const ModelBuilder& graph) {
  size_t bytes = 0;
  for (const auto& [name, weight] : graph.weights) bytes += weight.get_byte_size();
  for (const OnnxNode& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      const auto* tensor = std::get_if<Tensor>(&attribute);
      if (tensor != nullptr && *tensor) bytes += tensor->get_byte_size();
    }
    for (const ModelBuilder* subgraph : subgraphs_of(node)) bytes += bytes_of_weights(*subgraph);
  }
  return bytes;
}

// The labels of the ZipMap that makes this value, or an empty handle.
Tensor keys_of(const std::string& value, const ModelBuilder& model, const Topology& topology) {
  std::optional<size_t> index = topology.producer_of(value);
  while (index && model.nodes[*index].op_type == "Identity" &&
         !model.nodes[*index].inputs.empty()) {
    index = topology.producer_of(model.nodes[*index].inputs.front());
  }
  if (!index || qualified_type(model.nodes[*index]) != "ai.onnx.ml.ZipMap") return {};
  for (const auto& [name, labels] : model.nodes[*index].attributes) {
    if (const auto* numbers = std::get_if<std::vector<int64_t>>(&labels);
        numbers != nullptr && !numbers->empty()) {
      return make_tensor({std::ssize(*numbers)}, *numbers);
    }
    if (const auto* strings = std::get_if<std::vector<std::string>>(&labels);
        strings != nullptr && !strings->empty()) {
      return Tensor::of_strings({std::ssize(*strings)}, *strings);
    }
  }
  return {};
}

class Source final : public ModelSource {
 public:
  explicit Source(ModelBuilder model) : model_(std::move(model)), topology_(model_) {
    for (Port& port : outputs_) {
      const std::string name = port.get_any_name();
      if (const Tensor keys = keys_of(name, model_, topology_)) {
        port = {name,
                element::f32,
                {Dimension(), keys.get_shape()[0]},
                {.keys = keys},
                port.get_labels()};
      }
    }
  }

  const ModelBuilder& definition() const override { return model_; }
  const Metadata& metadata() const override { return model_.metadata; }
  const std::vector<Port>& inputs() const override { return model_.inputs; }
  const std::vector<Port>& outputs() const override { return outputs_; }
  bool has_value(const std::string& name) const override { return topology_.defines(name); }

  std::vector<Operation> operations() const override {
    std::vector<Operation> operations;
    operations.reserve(model_.nodes.size());
    for (const OnnxNode& node : model_.nodes) {
      const NameSet read = names_read_by(node);
      operations.push_back({node.name,
                            qualified_type(node),
                            onnx::missing_operators(node).empty(),
                            {read.begin(), read.end()},
                            node.outputs});
    }
    return operations;
  }

  size_t weight_bytes() const override { return bytes_of_weights(model_); }

  Tensor weight(const std::string& name) const override {
    return model_.weights.contains(name) ? model_.weights.at(name) : Tensor();
  }

  std::vector<std::string> missing_operators(
      const std::vector<std::string>& outputs) const override {
    if (knows_all_operators_) return {};
    std::set<std::string> missing;
    for (const size_t index : topology_.needed_by(outputs)) {
      missing.merge(onnx::missing_operators(model_.nodes[index]));
    }
    return {missing.begin(), missing.end()};
  }

  Script script(const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs) const override {
    return write_script(model_, topology_, inputs, outputs);
  }

 private:
  ModelBuilder model_;
  Topology topology_;
  std::vector<Port> outputs_ = model_.outputs;
  bool knows_all_operators_ = std::ranges::all_of(
      model_.nodes, [](const OnnxNode& node) { return onnx::missing_operators(node).empty(); });
};

}  // namespace

std::shared_ptr<const ModelSource> make_source(ModelBuilder model) {
  require(!model.outputs.empty(), "the model has no outputs");
  erase_if(model.inputs,
           [&](const Port& input) { return model.weights.contains(input.get_any_name()); });
  name_nodes(model.nodes);
  return std::make_shared<const Source>(std::move(model));
}

}  // namespace ferrule::onnx
