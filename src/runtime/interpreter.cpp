#include "runtime/interpreter.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/checkpoints.hpp"
#include "base/scope_exit.hpp"
#include "runtime/stages.hpp"

namespace ferrule {
namespace {

class Interpreter final : public Program {
 public:
  Interpreter(Script script, const std::vector<Port>& inputs, const Trace& opening,
              std::shared_ptr<const Program> program)
      : script_(std::move(script)),
        opening_(program),
        stages_(script_, opening, std::move(program)),
        opens_with_a_stage_(opening.end > 0) {
    for (const Port& input : inputs)
      input_axes_.push_back(fixed_axes_of(input.get_partial_shape()));
  }

  std::unique_ptr<Execution> create_execution() const override;
  const Streams& streams() const override { return opening_->streams(); }
  const Settings& settings() const override { return opening_->settings(); }
  std::unique_ptr<Program> compile_alike(const Graph& graph) const override {
    return opening_->compile_alike(graph);
  }

 private:
  class Run;

  /// The output of the model that this slot is or becomes.
  std::optional<size_t> output_for(Slot slot) const {
    while (script_.successors.contains(slot)) slot = script_.successors.at(slot);
    const Slots& results = script_.main.results;
    const auto found = std::ranges::find(results, slot);
    return found == results.end() ? std::nullopt : std::optional<size_t>(found - results.begin());
  }

  Script script_;
  std::shared_ptr<const Program> opening_;
  mutable Stages stages_;
  bool opens_with_a_stage_;
  std::vector<uint32_t> input_axes_;
};

class Interpreter::Run final : public Execution, Host {
 public:
  explicit Run(const Interpreter& program)
      : program_(program), script_(program.script_), variables_(script_.slot_count) {
    for (Slot slot = 0; slot < script_.slot_count; ++slot) {
      const auto weight = script_.weights.find(slot);
      if (weight == script_.weights.end()) {
        transient_.push_back(slot);
      } else {
        variables_[slot] = Variable::constant(weight->second);
      }
    }
  }

  void run(const Call& call) override {
    // However the call ends, nothing that it has borrowed is kept.
    const ScopeExit forget([&] {
      for (const Slot slot : transient_) variables_[slot] = {};
      arguments_.clear();
    });
    call_ = &call;
    const Routine& main = script_.main;
    is_in_place_.assign(main.results.size(), false);
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      variables_[main.parameters[i]] = {call.inputs[i], program_.input_axes_[i]};
    }
    run(main);
    for (size_t i = 0; i < main.results.size(); ++i) {
      if (!is_in_place_[i]) call.give_output(i, variables_[main.results[i]].tensor);
    }
  }

 private:
  /// The stage that last started at some instruction. While it suits, no lock is taken.
  struct Recent {
    std::shared_ptr<const Stage> stage;
    std::unique_ptr<Execution> execution;
    std::vector<std::optional<size_t>> outputs;  // by result
  };

  Variable& operator[](Slot slot) override { return variables_[slot]; }

  Variable take(Slot slot) override {
    if (std::ranges::count(executing_->expiring, slot) == 0) return variables_[slot];
    return std::exchange(variables_[slot], {});
  }

  void run(const Routine& routine) override {
    throw_if_interrupted();
    for (size_t next = 0; next < routine.instructions.size();) {
      for (const size_t end = advance(routine, next); next < end; ++next) {
        for (const Slot slot : routine.instructions[next].expiring) variables_[slot] = {};
      }
    }
  }

  /// Does one instruction or one stage, and returns the index of the next.
  size_t advance(const Routine& routine, size_t first) {
    const Instruction& instruction = routine.instructions[first];
    const bool is_opening = &routine == &script_.main && first == 0 && program_.opens_with_a_stage_;
    if (instruction.execute && !is_opening) {
      executing_ = &instruction;
      concerning(*instruction.origin, [&] { instruction.execute(*this); });
      return first + 1;
    }
    Recent& recent = recent_[&instruction];
    if (!recent.stage || !recent.stage->suits(variables_)) {
      std::shared_ptr<const Stage> stage = program_.stages_.find(routine, first, variables_);
      recent.execution = stage->program ? stage->program->create_execution() : nullptr;
      recent.outputs.clear();
      for (const auto& result : stage->results)
        recent.outputs.push_back(program_.output_for(result.slot));
      recent.stage = std::move(stage);
    }
    run(recent);
    return recent.stage->end;
  }

  void run(const Recent& recent) {
    const std::vector<Stage::Result>& results = recent.stage->results;
    for (const auto& [slot, variable] : results) variables_[slot] = variable;
    if (!recent.execution) return;

    for (const Premise& premise : recent.stage->premises) {
      if (!premise.constant) arguments_.push_back(continuous(variables_[premise.slot].tensor));
    }
    const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
      const std::optional<size_t> output =
          type == element::string ? std::nullopt : recent.outputs[index];
      if (output) is_in_place_[*output] = true;
      return variables_[recent.stage->results[index].slot].tensor =
                 output ? call_->allocate_output(*output, type, shape) : Tensor(type, shape);
    };
    recent.execution->run(
        {call_->stream, arguments_, allocate, call_->is_cancelled, call_->profile});
    for (const Stage::Result& result : results) {
      Tensor& tensor = variables_[result.slot].tensor;
      const bool borrows_strings =
          !result.variable.tensor && tensor.get_element_type() == element::string;
      if (borrows_strings) tensor = deep_copy(tensor);
    }
    arguments_.clear();
  }

  const Interpreter& program_;
  const Script& script_;
  std::vector<Variable> variables_;  // by slot
  Slots transient_;                  // all but the weights
  std::unordered_map<const Instruction*, Recent> recent_;

  const Call* call_ = nullptr;
  const Instruction* executing_ = nullptr;  // the last to have started
  std::vector<bool> is_in_place_;           // by output
  std::vector<Tensor> arguments_;
};

std::unique_ptr<Execution> Interpreter::create_execution() const {
  return std::make_unique<Run>(*this);
}

}  // namespace

std::unique_ptr<Program> interpret(Script script, const std::vector<Port>& inputs,
                                   const Trace& opening, std::unique_ptr<Program> program) {
  return std::make_unique<Interpreter>(std::move(script), inputs, opening, std::move(program));
}

}  // namespace ferrule
