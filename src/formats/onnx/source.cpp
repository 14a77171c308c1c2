#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "formats/onnx/domain.hpp"
#include "formats/onnx/lowering.hpp"
#include "formats/onnx/onnx.hpp"
#include "formats/onnx/topology.hpp"

namespace ferrule::onnx {
namespace {

// The core value for each name that has been lowered. A weight joins the graph at its first use.
class Scope {
 public:
  Scope(Graph& graph, const ModelBuilder& model) : graph_(graph), model_(model) {}

  void bind(std::string_view name, Value value) { values_.emplace(name, value); }

  /// An empty handle for the empty name.
  Value operator[](const std::string& name) {
    if (name.empty()) return {};
    if (!values_.contains(name)) bind(name, graph_.add_constant(model_.weights.at(name)));
    return values_.at(name);
  }

 private:
  Graph& graph_;
  const ModelBuilder& model_;
  std::unordered_map<std::string_view, Value> values_;
};

class Source final : public ModelSource {
 public:
  explicit Source(ModelBuilder model) : model_(std::move(model)), topology_(model_) {}

  const Metadata& metadata() const override { return model_.metadata; }
  const std::vector<Port>& inputs() const override { return model_.inputs; }
  const std::vector<Port>& outputs() const override { return model_.outputs; }
  bool has_value(const std::string& name) const override { return topology_.defines(name); }

  std::vector<Operation> operations() const override {
    std::vector<Operation> operations;
    operations.reserve(model_.nodes.size());
    for (const OnnxNode& node : model_.nodes) {
      operations.push_back({node.name, qualified_type(node), can_lower(node)});
    }
    return operations;
  }

  size_t weight_bytes() const override {
    size_t bytes = 0;
    for (const auto& [name, weight] : model_.weights) bytes += weight.get_byte_size();
    for (const OnnxNode& node : model_.nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        const auto* tensor = std::get_if<Tensor>(&attribute);
        if (tensor != nullptr && *tensor) bytes += tensor->get_byte_size();
      }
    }
    return bytes;
  }

  std::vector<std::string> missing_operators(
      const std::vector<std::string>& outputs) const override {
    std::set<std::string> missing;
    for (const size_t index : topology_.needed_by(outputs)) {
      const OnnxNode& node = model_.nodes[index];
      if (!can_lower(node)) missing.insert(qualified_type(node));
    }
    return {missing.begin(), missing.end()};
  }

  std::unique_ptr<Graph> lower(const std::vector<Port>& inputs,
                               const std::vector<std::string>& outputs) const override {
    const std::vector<std::string> missing = missing_operators(outputs);
    require(missing.empty(), "the model needs operators that are not supported: {}", join(missing));

    auto graph = std::make_unique<Graph>();
    Scope scope(*graph, model_);
    for (const Port& input : inputs) scope.bind(input.get_any_name(), graph->add_input(input));
    for (const size_t index : topology_.needed_by(outputs)) add(model_.nodes[index], *graph, scope);
    for (const std::string& name : outputs) graph->add_output(name, scope[name]);
    return graph;
  }

 private:
  void add(const OnnxNode& node, Graph& graph, Scope& scope) const {
    const auto origin = std::make_shared<const Origin>(Origin{node.name, qualified_type(node)});
    graph.set_origin(origin);
    const Values results = concerning(origin->describe(), [&] {
      Values inputs;
      for (const std::string& name : node.inputs) inputs.push_back(scope[name]);
      return lower_node(node, std::move(inputs), model_.metadata.opsets, graph);
    });
    for (size_t i = 0; i < node.outputs.size(); ++i) scope.bind(node.outputs[i], results[i]);
  }

  ModelBuilder model_;
  Topology topology_;
};

}  // namespace

std::shared_ptr<const ModelSource> make_source(ModelBuilder model) {
  require(!model.outputs.empty(), "the model has no outputs");
  std::erase_if(model.inputs,
                [&](const Port& input) { return model.weights.contains(input.get_any_name()); });
  name_nodes(model.nodes);
  return std::make_shared<const Source>(std::move(model));
}

}  // namespace ferrule::onnx
