#include "graph/tracer.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "graph/encoded_weights.hpp"

namespace ferrule {
namespace {

bool is_ranked_array(const Port& port) {
  const PortForm& form = port.get_form();
  return port.get_partial_shape().has_rank() && !form.is_sequence && !form.is_optional;
}

std::unordered_map<Slot, size_t> positions_of(const Slots& slots) {
  std::unordered_map<Slot, size_t> positions;
  for (size_t i = 0; i < slots.size(); ++i) positions.emplace(slots[i], i);
  return positions;
}

// Of the slots that these instructions write, those that later ones read.
std::set<Slot> surviving_writes(std::span<const Instruction> instructions) {
  std::set<Slot> slots;
  for (const Instruction& instruction : instructions) {
    slots.insert(instruction.writes.begin(), instruction.writes.end());
    for (const Slot slot : instruction.expiring) slots.erase(slot);
  }
  slots.erase(kNoSlot);
  return slots;
}

}  // namespace

Value Tracer::read(Slot slot) {
  if (slot == kNoSlot) return {};
  if (const auto found = values_.find(slot); found != values_.end()) return found->second;
  if (const auto weight = script_.weights.find(slot); weight != script_.weights.end()) {
    return values_[slot] = graph().add_constant(weight->second);
  }
  const Premise& premise = trace_.premises.emplace_back(survey_(slot));
  return values_[slot] = premise.constant ? graph().add_constant(premise.constant)
                                          : graph().add_input(premise.port);
}

void Tracer::lower(const Routine& routine) {
  for (const Instruction& instruction : routine.instructions) lower(instruction);
}

void Tracer::lower(const Instruction& instruction) {
  if (!instruction.lower) throw Undetermined("it runs on the host");
  graph().set_origin(instruction.origin);
  try {
    instruction.lower(*this);
  } catch (const Undetermined&) {
    throw;
  } catch (const std::exception&) {
    rethrow_concerning(instruction.origin->describe());
  }
}

void Tracer::advance(const Routine& routine, size_t first, size_t last) {
  try {
    for (trace_.end = first; trace_.end < last; ++trace_.end) {
      lower(routine.instructions[trace_.end]);
    }
  } catch (const Undetermined& obstacle) {
    trace_.obstacle = obstacle.what();
    if (const auto* need = dynamic_cast<const NeedsElements*>(&obstacle)) {
      trace_.wanted = inputs_behind(need->value);
    }
  }
}

Trace Tracer::trace(const Routine& routine, size_t first, size_t last) && {
  advance(routine, first, last);
  return std::move(*this).finish(routine, first);
}

Trace Tracer::finish(const Routine& routine, size_t first) && {
  const auto lowered = std::span(routine.instructions).subspan(first, trace_.end - first);
  // Otherwise these would be decoded on each run, and be no weights to the stages that read them.
  const std::vector<bool> is_decoded = find_decoded_weights(graph());
  for (const Slot slot : surviving_writes(lowered)) {
    const Value value = values_.at(slot);
    if (value.constant() || is_decoded[value.id()]) {
      trace_.constants.emplace(slot, compute(value));
    } else {
      trace_.outputs.push_back(slot);
      graph().add_output({}, value);
    }
  }
  return std::move(trace_);
}

Slots Tracer::inputs_behind(Value value) const {
  const Graph& graph = *trace_.graph;
  std::vector<bool> is_behind(graph.value_count());
  is_behind[value.id()] = true;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      // Contents follow from shapes, not from elements.
      if (!is_behind[node.output(i).id()] || node.outputs[i].contents) continue;
      for (const Value input : node.inputs) is_behind[input.id()] = true;
    }
  }
  Slots slots;
  for (const Premise& premise : trace_.premises) {
    if (!premise.constant && is_behind[values_.at(premise.slot).id()])
      slots.push_back(premise.slot);
  }
  return slots;
}

Opening Tracer::trace_opening(const Script& script, const std::vector<Port>& inputs,
                              std::vector<Port> outputs) {
  const Routine& main = script.main;
  const auto input_of = positions_of(main.parameters);
  Tracer tracer(script, [&](Slot slot) {
    const Port& port = inputs[input_of.at(slot)];
    if (!is_ranked_array(port)) throw Undetermined("an input is not an array of a known rank");
    return Premise{slot, {}, port};
  });
  tracer.values_.reserve(script.slot_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_ranked_array(inputs[i])) tracer.read(main.parameters[i]);
  }
  tracer.advance(main, 0, main.instructions.size());

  const bool is_whole =
      tracer.trace_.end == main.instructions.size() && std::ranges::all_of(inputs, is_ranked_array);
  if (is_whole) {
    tracer.trace_.outputs = main.results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      tracer.graph().add_output(outputs[i].get_any_name(), tracer.read(main.results[i]));
    }
  }
  Trace trace = is_whole ? std::move(tracer.trace_) : std::move(tracer).finish(main, 0);

  const std::vector<Port> inferred = trace.graph->output_ports();
  const auto output_of = positions_of(trace.outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto found = output_of.find(main.results[i]);
    if (found == output_of.end()) continue;
    const Port& port = inferred[found->second];
    outputs[i] = {outputs[i].get_any_name(),
                  port.get_element_type(),
                  port.get_partial_shape(),
                  {.keys = outputs[i].get_form().keys},
                  outputs[i].get_labels()};
  }
  return {std::move(trace), is_whole, std::move(outputs)};
}

}  // namespace ferrule
