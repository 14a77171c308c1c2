#include "runtime/traced_model.hpp"

#include <set>

#include "passes/optimize.hpp"

namespace ferrule {
namespace {

std::vector<std::string> names_of_ports(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.get_any_name());
  return names;
}

}  // namespace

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

const Script& TracedModel::script() const {
  const std::lock_guard lock(mutex_);
  if (!script_) script_ = source_->script(names_of_ports(inputs_), names_of_ports(outputs_));
  return *script_;
}

const Opening& TracedModel::opening() const {
  const std::lock_guard lock(mutex_);
  if (!opening_) opening_ = Tracer::trace_opening(script(), inputs_, outputs_);
  return *opening_;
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
