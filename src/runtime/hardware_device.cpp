#include "runtime/hardware_device.hpp"

#include <algorithm>
#include <set>

#include "runtime/interpreter.hpp"
#include "runtime/planned_values.hpp"

namespace ferrule {
namespace {

/// The names of the nodes of a model that a device cannot run, if it takes only one graph.
class Refusals {
 public:
  Refusals(const Device& device, const TracedModel& model) : device_(device), model_(model) {
    if (device.supports_everything()) return;
    check_nodes(model.graph());
    if (!model.has_script()) return;
    const Opening& opening = model.opening();
    // What follows cannot be lowered before it runs. An input that is no array spoils all.
    const std::vector<Instruction>& instructions = model.script().main.instructions;
    const bool inputs_are_at_fault = !opening.is_whole && opening.trace.end == instructions.size();
    for (size_t i = inputs_are_at_fault ? 0 : opening.trace.end; i < instructions.size(); ++i) {
      names_.insert(instructions[i].origin->name);
    }
    check_nodes(*opening.trace.graph);  // rewrites merge some nodes away, and make others
    check_outputs(opening.trace);
  }

  bool contains(const std::string& name) const { return names_.contains(name); }

 private:
  void check_nodes(const Graph& graph) {
    const std::vector<int> uses = graph.count_uses();
    const std::vector<bool> is_planned = planned_values(graph);
    for (const Node& node : graph.nodes()) {
      if (node.inputs.empty() || is_planned[node.first_value_id] || !node.is_used(uses)) continue;
      if (!device_.supports(node)) names_.insert(owner_of(node.origin.get())->name);
    }
  }

  const Origin* owner_of(const Origin* origin) const {
    if (!model_.has_script()) return origin;
    const auto& owners = model_.script().owners;
    const auto owner = owners.find(origin);
    return owner == owners.end() ? origin : owner->second;
  }

  // Even what is only passed on has to be of a type that the device can hold.
  void check_outputs(const Trace& trace) {
    for (size_t i = 0; i < trace.outputs.size(); ++i) {
      if (device_.supports(trace.graph->outputs()[i].type())) continue;
      for (const Instruction& instruction : model_.script().main.instructions) {
        if (std::ranges::count(instruction.writes, trace.outputs[i]) > 0)
          names_.insert(instruction.origin->name);
      }
    }
  }

  const Device& device_;
  const TracedModel& model_;
  std::set<std::string> names_;
};

}  // namespace

NodeDevices HardwareDevice::query(const TracedModel& model, const Config& config) const {
  // A node that no output needs is never run, and so counts as supported if Ferrule knows it.
  const Refusals refusals(*this, model);
  NodeDevices supported;
  for (const Operation& operation : model.operations()) {
    if (operation.supported && !refusals.contains(operation.name))
      supported.emplace(operation.name, config.device());
  }
  return supported;
}

std::unique_ptr<Executable> HardwareDevice::compile(const SharedModel& model,
                                                    const Config& config) {
  Settings settings = config.settings();
  // These only give leave to round, which no device takes.
  settings.settle(hint::kv_cache_precision.name(), "dynamic", "device");
  settings.settle(hint::dynamic_quantization_group_size.name(), 0, "device");
  if (!supports_everything()) {
    const std::string refusals = describe_refusals(*model, query(*model, config));
    require(refusals.empty(),
            "{0} cannot run these nodes: {1}. HETERO:{0},CPU would leave them to the CPU",
            config.device(), refusals);
  }
  std::unique_ptr<Program> program =
      compile_graph(model->graph(), model->cost(), std::move(settings));
  if (model->is_staged()) {
    program =
        interpret(model->script(), model->inputs(), model->opening().trace, std::move(program));
  }
  return make_executable(std::move(program));
}

}  // namespace ferrule
