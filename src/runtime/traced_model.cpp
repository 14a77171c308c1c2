#include "runtime/traced_model.hpp"

#include <set>

#include "passes/optimize.hpp"

namespace ferrule {

TracedModel::TracedModel(std::shared_ptr<const ModelSource> source, std::vector<Port> inputs,
                         std::vector<Port> outputs, NodeDevices affinities)
    : source_(std::move(source)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      affinities_(std::move(affinities)) {}

TracedModel::TracedModel(std::unique_ptr<Graph> graph, ModelCost cost, NodeDevices affinities)
    : inputs_(graph->input_ports()),
      outputs_(graph->output_ports()),
      affinities_(std::move(affinities)),
      graph_(std::move(graph)),
      cost_(std::move(cost)) {}

std::vector<Operation> TracedModel::operations() const {
  if (has_script()) return source_->operations();
  std::vector<Operation> operations;
  std::set<std::string> names{""};  // a graph's inputs come from no node
  for (const Node& node : graph().nodes()) {
    if (names.insert(node.origin->name).second)
      operations.push_back({node.origin->name, node.origin->type, true});
  }
  return operations;
}

const TracedScript& TracedModel::traced() const {
  const std::lock_guard lock(mutex_);
  if (!traced_) traced_ = source_->trace(inputs_, outputs_);
  return *traced_;
}

const Graph& TracedModel::graph() const {
  const std::lock_guard lock(mutex_);
  if (!graph_) graph_ = optimize(*opening().trace.graph);
  return *graph_;
}

const ModelCost& TracedModel::cost() const {
  const std::lock_guard lock(mutex_);
  if (!cost_) {
    cost_ = ModelCost::of(graph());
    if (is_staged()) cost_->is_nominal = cost_->is_partial = true;
  }
  return *cost_;
}

}  // namespace ferrule
