#include "runtime/stages.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "passes/optimize.hpp"

namespace ferrule {
namespace {

// Only pinned stages come in numbers, and one of those takes about 0.1 ms to compile again.
constexpr size_t kMaxStagesAtOnePlace = 32;

bool is_array(const Tensor& tensor) { return tensor && !tensor.is_sequence(); }
bool is_same_handle(const Tensor& a, const Tensor& b) { return &a.get_shape() == &b.get_shape(); }

bool have_same_elements(const Tensor& a, const Tensor& b) {
  if (a.get_element_type() == element::string) return a.get_strings() == b.get_strings();
  return have_same_bits(a, b);
}

/// What a stage takes for granted beyond what the variables say of themselves.
struct Pins {
  bool shapes = false;
  std::set<Slot> elements;

  bool any() const { return shapes || !elements.empty(); }

  /// Pins more of what stopped this trace. False if there is no more.
  bool tighten(const Trace& trace, std::span<const Variable> variables) {
    const size_t before = elements.size();
    elements.insert(trace.wanted.begin(), trace.wanted.end());
    if (elements.size() > before || !std::exchange(shapes, true)) return true;
    // A length can also come from the elements of the node's own inputs.
    for (const Premise& premise : trace.premises) {
      if (ValueInfo::of(variables[premise.slot].tensor).contents) elements.insert(premise.slot);
    }
    return elements.size() > before;
  }

  Premise survey(Slot slot, const Variable& variable) const {
    const Tensor& tensor = variable.tensor;
    if (!tensor) throw Undetermined("expected a tensor, found an optional value that is absent");
    if (tensor.is_sequence()) throw Undetermined("expected a tensor, found a sequence");
    const bool is_constant = variable.is_constant || elements.contains(slot);
    require(tensor.get_shape().size() <= kMaxRank, "rank {} is past the limit of {}",
            tensor.get_shape().size(), kMaxRank);
    PartialShape shape(tensor.get_shape());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!is_constant && !shapes && !variable.is_fixed(axis)) shape[axis] = Dimension();
    }
    const Tensor constant = variable.is_constant ? tensor
                            : is_constant        ? deep_copy(tensor)
                                                 : Tensor();
    return {slot, constant, {{}, tensor.get_element_type(), std::move(shape)}};
  }
};

// Of a pinned stage's lengths, the ones that are likely to stay are those that it takes over from
// fixed axes, such as a number of channels. A wrong guess only costs another stage.
void pin(Stage& stage, const Graph& graph, std::span<const Variable> variables) {
  Dims lasting;
  for (const Premise& premise : stage.premises) {
    const Variable& input = variables[premise.slot];
    for (size_t axis = 0; axis < input.tensor.get_shape().size(); ++axis) {
      if (input.is_fixed(axis)) lasting.emplace_back(input.tensor.get_shape()[axis]);
    }
  }
  stage.is_pinned = true;
  for (size_t i = 0; i < stage.results.size(); ++i) {
    Variable& result = stage.results[i].variable;
    const Dims shape =
        result.tensor ? to_dims(result.tensor.get_shape()) : graph.outputs()[i].shape();
    result = {result.tensor};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(lasting, shape[axis]) > 0) result.fixed_axes |= 1U << axis;
    }
  }
}

Stage make_stage(const Trace& trace, std::shared_ptr<const Program> program) {
  Stage stage{trace.end, trace.premises, false, {}, std::move(program)};
  const std::vector<Port> ports = trace.graph->output_ports();
  for (size_t i = 0; i < trace.outputs.size(); ++i) {
    const PartialShape& shape = ports[i].get_partial_shape();
    stage.results.push_back({trace.outputs[i], {{}, fixed_axes_of(shape)}});
  }
  for (const auto& [slot, tensor] : trace.constants) {
    stage.results.push_back({slot, Variable::constant(tensor)});
  }
  return stage;
}

}  // namespace

bool Stage::suits(std::span<const Variable> variables) const {
  return std::ranges::all_of(premises, [&](const Premise& premise) {
    const Tensor& tensor = variables[premise.slot].tensor;
    if (!is_array(tensor)) return false;
    if (premise.constant && is_same_handle(tensor, premise.constant)) return true;
    return tensor.get_element_type() == premise.port.get_element_type() &&
           premise.port.get_partial_shape().accepts(tensor.get_shape()) &&
           (!premise.constant || (is_pinned && have_same_elements(tensor, premise.constant)));
  });
}

Stages::Stages(const Script& script, const Trace& opening, std::shared_ptr<const Program> program)
    : script_(script), opening_(std::move(program)) {
  if (opening.end == 0) return;
  stages_[script.main.instructions.data()].push_front(
      std::make_shared<const Stage>(make_stage(opening, opening_)));
}

std::shared_ptr<const Stage> Stages::find(const Routine& routine, size_t first,
                                          std::span<const Variable> variables) {
  const Instruction& instruction = routine.instructions[first];
  const std::lock_guard lock(mutex_);
  auto& stages = stages_[&instruction];
  const auto found = std::ranges::find_if(stages, [&](auto& s) { return s->suits(variables); });
  if (found != stages.end()) {
    stages.splice(stages.begin(), stages, found);
  } else {
    stages.push_front(std::make_shared<const Stage>(compile(routine, first, variables)));
    if (stages.size() > kMaxStagesAtOnePlace) stages.pop_back();
  }
  return stages.front();
}

Stage Stages::compile(const Routine& routine, size_t first,
                      std::span<const Variable> variables) const {
  Pins pins;
  const auto attempt = [&] {
    return Tracer(script_, [&](Slot slot) { return pins.survey(slot, variables[slot]); })
        .trace(routine, first, pins.any() ? first + 1 : routine.instructions.size());
  };
  Trace trace = attempt();
  for (; trace.end == first; trace = attempt()) {
    require(pins.tighten(trace, variables), "{}: {}",
            routine.instructions[first].origin->describe(), trace.obstacle);
  }

  Stage stage = make_stage(
      trace, trace.outputs.empty() ? nullptr : opening_->compile_alike(*optimize(*trace.graph)));
  if (pins.any()) pin(stage, *trace.graph, variables);
  return stage;
}

}  // namespace ferrule
