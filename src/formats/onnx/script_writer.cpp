#include "formats/onnx/script_writer.hpp"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>

#include "formats/onnx/catalog.hpp"
#include "formats/onnx/domain.hpp"
#include "formats/onnx/host/host_node.hpp"
#include "formats/onnx/host/shortcuts.hpp"
#include "formats/onnx/lowering.hpp"
#include "formats/onnx/onnx.hpp"
#include "graph/tracer.hpp"

namespace ferrule::onnx {
namespace {

using Names = std::vector<std::string>;

const HostOperator* find_host_operator(const OnnxNode& node) {
  const auto find_in = [&](std::span<const HostOperator> family) {
    const auto found = std::ranges::find(family, node.op_type, &HostOperator::op_type);
    return found == family.end() ? nullptr : &*found;
  };
  if (layer_opset(node.domain)) return find_in(kLoopLayers);
  if (!is_standard(node.domain)) return nullptr;
  const HostOperator* found = find_in(kControlFlowOperators);
  return found != nullptr ? found : find_in(kContainerOperators);
}

Names names_of(const std::vector<Port>& ports) {
  Names names(ports.size());
  std::ranges::transform(ports, names.begin(), &Port::get_any_name);
  return names;
}

Values read_all(Tracer& tracer, const Slots& slots) {
  Values values(slots.size());
  std::ranges::transform(slots, values.begin(), [&](Slot slot) { return tracer.read(slot); });
  return values;
}

/// Writes one graph as a routine.
class Writer {
 public:
  Writer(Script& script, const Opsets& opsets, const ModelBuilder& graph, const Topology& topology,
         Writer* outer)
      : script_(script), opsets_(opsets), graph_(graph), topology_(topology), outer_(outer) {}

  /// Returns the slots that it reads from the graphs around it.
  Slots write(Routine& routine, const Names& inputs, const Names& outputs) {
    const std::vector<size_t> needed = topology_.needed_by(outputs);
    routine.instructions.reserve(needed.size());
    slots_.reserve(needed.size() + graph_.weights.size());
    routine.parameters = define(inputs);
    for (const size_t index : needed) {
      const OnnxNode& node = graph_.nodes[index];
      // An input may take the place of a node.
      if (node.outputs.size() == 1 && slots_.contains(node.outputs.front())) continue;
      Instruction& instruction = routine.instructions.emplace_back();
      instruction.origin = std::make_shared<const Origin>(
          Origin{node.name.empty() ? fmt::format("{}_{}", node.op_type, index) : node.name,
                 qualified_type(node)});
      owner_ = outer_ == nullptr ? instruction.origin.get() : outer_->owner_;
      if (outer_ != nullptr) script_.owners[instruction.origin.get()] = owner_;
      concerning(*instruction.origin, [&] { write(node, instruction); });
    }
    routine.results = find(outputs);
    return routine.finish();
  }

 private:
  Slots define(const Names& names) {
    Slots slots;
    for (const std::string& name : names) {
      slots.push_back(name.empty() ? kNoSlot : slots_[name] = script_.slot_count++);
    }
    return slots;
  }

  Slots find(const Names& names) {
    Slots slots;
    for (const std::string& name : names) slots.push_back(name.empty() ? kNoSlot : find(name));
    return slots;
  }

  // A weight gets its slot at its first use.
  Slot find(const std::string& name) {
    if (const auto found = slots_.find(name); found != slots_.end()) return found->second;
    const auto weight = graph_.weights.find(name);
    if (weight == graph_.weights.end()) {
      require(outer_ != nullptr, "the value '{}' is read, but is not among the inputs", name);
      return outer_->find(name);
    }
    script_.weights.emplace_hint(script_.weights.end(), script_.slot_count, weight->second);
    return slots_[weight->first] = script_.slot_count++;
  }

  void write(const OnnxNode& node, Instruction& instruction) {
    const std::optional<Shortcut> shortcut = find_shortcut(node, [&](const std::string& value) {
      const std::optional<size_t> index = topology_.producer_of(value);
      return index ? &graph_.nodes[*index] : nullptr;
    });
    const Slots inputs = instruction.reads = find(shortcut ? shortcut->inputs : node.inputs);
    if (shortcut && node.outputs.size() == 1) {
      instruction.writes = define(node.outputs);
      instruction.lower = [inputs, formula = shortcut->formula,
                           output = instruction.writes[0]](Tracer& tracer) {
        tracer.write(output, formula(read_all(tracer, inputs)));
      };
      return;
    }
    const Slots outputs = instruction.writes = define(node.outputs);
    if (can_lower(node)) {
      instruction.lower = [&node, &opsets = opsets_, inputs, outputs](Tracer& tracer) {
        const Values results = lower_node(node, read_all(tracer, inputs), opsets, tracer.graph());
        for (size_t i = 0; i < outputs.size(); ++i) tracer.write(outputs[i], results[i]);
      };
    }
    if (const HostOperator* host_operator = find_host_operator(node)) {
      NodeContext context(node, {}, opset_of(node, opsets_), unused_);
      host_operator->write(
          {context, inputs, outputs, instruction, script_, [&](std::string_view name) {
             return write_body(context.get<Subgraph>(name), instruction);
           }});
      context.require_all_read();
    }
  }

  std::shared_ptr<const Body> write_body(const Subgraph& graph, Instruction& owner) {
    require(graph != nullptr, "a subgraph is missing");
    const Topology topology(*graph, Topology::Nesting::subgraph);
    const auto body = std::make_shared<Body>(Body{{}, graph->outputs});
    const Slots outer = Writer(script_, opsets_, *graph, topology, this)
                            .write(*body, names_of(graph->inputs), names_of(graph->outputs));
    owner.reads.insert(owner.reads.end(), outer.begin(), outer.end());
    return body;
  }

  Script& script_;
  const Opsets& opsets_;
  const ModelBuilder& graph_;
  const Topology& topology_;
  Writer* outer_;
  const Origin* owner_ = nullptr;  // of the model's own node that is being written
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string_view, Slot> slots_{&memory_};
  Graph unused_;
};

}  // namespace

std::vector<std::string> supported_operators() {
  std::set<std::string_view> types;
  for (const auto& [type, lowering] : catalog()) types.insert(type);
  for (const auto family : {kControlFlowOperators, kContainerOperators}) {
    for (const HostOperator& host_operator : family) types.insert(host_operator.op_type);
  }
  return {types.begin(), types.end()};
}

std::set<std::string> missing_operators(const OnnxNode& node) {
  std::set<std::string> missing;
  if (!can_lower(node) && find_host_operator(node) == nullptr) missing.insert(qualified_type(node));
  for (const ModelBuilder* subgraph : subgraphs_of(node)) {
    for (const OnnxNode& inner : subgraph->nodes) missing.merge(missing_operators(inner));
  }
  return missing;
}

Script write_script(const ModelBuilder& model, const Topology& topology, const Names& inputs,
                    const Names& outputs) {
  Script script;
  Writer(script, model.metadata.opsets, model, topology, nullptr)
      .write(script.main, inputs, outputs);
  return script;
}

}  // namespace ferrule::onnx
