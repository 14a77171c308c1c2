#include "api/support.hpp"

#include <algorithm>
#include <set>

#include "api/ports.hpp"
#include "graph/deduce.hpp"
#include "graph/tracer.hpp"
#include "passes/optimize.hpp"

namespace ferrule {
namespace {

/// The names of the nodes of a script that a device cannot run, if it takes only one graph.
class Refusals {
 public:
  Refusals(const Device& device, const Model& model, const ModelSource& source)
      : device_(device),
        script_(source.script(Ports{model.inputs()}.names(), Ports{model.outputs()}.names())) {
    const Opening opening = Tracer::trace_opening(script_, model.inputs(), model.outputs());
    // What follows cannot be lowered before it runs. An input that is no array spoils all.
    const std::vector<Instruction>& instructions = script_.main.instructions;
    const bool inputs_are_at_fault = !opening.is_whole && opening.trace.end == instructions.size();
    for (size_t i = inputs_are_at_fault ? 0 : opening.trace.end; i < instructions.size(); ++i) {
      names_.insert(instructions[i].origin->name);
    }
    // Rewrites merge some nodes away, and make others.
    check_nodes(*opening.trace.graph);
    check_nodes(*optimize(*opening.trace.graph));
    check_outputs(opening.trace);
  }

  bool contains(const std::string& name) const { return names_.contains(name); }

 private:
  void check_nodes(const Graph& graph) {
    const std::vector<int> uses = graph.count_uses();
    // Shape arithmetic is the planner's, whatever the device.
    std::vector<bool> is_planned(graph.value_count());
    for (const Node& node : graph.nodes()) {
      const bool folds =
          !node.inputs.empty() && node.op == Op(node.op) &&
          std::ranges::all_of(node.inputs, [&](Value v) { return is_planned[v.id()]; }) &&
          node.outputs.size() == 1 && is_static(node.outputs[0].shape) &&
          product(node.outputs[0].shape).value() <= kMaxContents;
      const ValueInfo& result = node.outputs.front();
      is_planned[node.first_value_id] = folds || result.constant || result.contents;
      if (node.inputs.empty() || is_planned[node.first_value_id] || !node.is_used(uses)) continue;
      if (device_.supports(node)) continue;
      const auto owner = script_.owners.find(node.origin.get());
      names_.insert((owner == script_.owners.end() ? node.origin.get() : owner->second)->name);
    }
  }

  // Even what is only passed on has to be of a type that the device can hold.
  void check_outputs(const Trace& trace) {
    for (size_t i = 0; i < trace.outputs.size(); ++i) {
      if (device_.supports(trace.graph->outputs()[i].type())) continue;
      for (const Instruction& instruction : script_.main.instructions) {
        if (std::ranges::count(instruction.writes, trace.outputs[i]) > 0)
          names_.insert(instruction.origin->name);
      }
    }
  }

  const Device& device_;
  Script script_;
  std::set<std::string> names_;
};

}  // namespace

std::vector<Operation> operations_on(const Device& device, const Model& model,
                                     const ModelSource& source) {
  std::vector<Operation> operations = source.operations();
  if (device.supports_everything()) return operations;
  const Refusals refusals(device, model, source);
  for (Operation& operation : operations) operation.supported &= !refusals.contains(operation.name);
  return operations;
}

void require_known_operators(const ModelSource& source, const std::vector<std::string>& outputs) {
  const std::vector<std::string> missing = source.missing_operators(outputs);
  require(missing.empty(), "the model needs operators that are not supported: {}", join(missing));
}

void require_support(const Device& device, const std::string& device_name, const Model& model,
                     const ModelSource& source) {
  if (device.supports_everything()) return;
  const Refusals refusals(device, model, source);
  std::map<std::string, std::vector<std::string>> by_type;
  for (const Operation& operation : source.operations()) {
    if (refusals.contains(operation.name)) by_type[operation.type].push_back(operation.name);
  }
  std::vector<std::string> parts;
  parts.reserve(by_type.size());
  for (const auto& [type, names] : by_type) {
    parts.push_back(names.size() == 1 ? fmt::format("{} ('{}')", type, names.front())
                                      : fmt::format("{} ('{}' and {} more)", type, names.front(),
                                                    names.size() - 1));
  }
  require(parts.empty(),
          "{0} cannot run these nodes: {1}. HETERO:{0},CPU would leave them to the CPU",
          device_name, join(parts));
}

}  // namespace ferrule
