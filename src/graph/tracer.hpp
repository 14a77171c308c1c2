#pragma once

#include <memory_resource>
#include <unordered_map>

#include "graph/script.hpp"

namespace ferrule {

/// What a stage takes for granted of a slot that it reads.
struct Premise {
  Slot slot;
  /// The elements, or an empty handle if the slot is an input of the stage's graph.
  Tensor constant;
  Port port;
};

/// Tells what can be taken for granted of a slot. It throws `Undetermined` for all but arrays.
using Survey = std::function<Premise(Slot)>;

/// Instructions in a row, as one graph.
struct Trace {
  /// The first instruction that is left out.
  size_t end;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  /// Those that are not constant are in the order of the graph's inputs.
  std::vector<Premise> premises;
  /// What is read after `end`: the graph's outputs, and what has folded.
  Slots outputs;
  std::map<Slot, Tensor> constants;

  /// Why `end` was not lowered, and the slots whose elements it would have needed.
  std::string obstacle;
  Slots wanted;
};

/// As much of a model as can be lowered before it runs.
struct Opening {
  Trace trace;
  /// The graph is all of the model, with its inputs and its outputs.
  bool is_whole;
  /// As inferred, or as declared for those that a later stage computes.
  std::vector<Port> outputs;
};

/// Lowers instructions, for as long as they can be lowered.
class Tracer {
 public:
  Tracer(const Script& script, Survey survey) : script_(script), survey_(std::move(survey)) {}

  Graph& graph() { return *trace_.graph; }
  /// An empty handle for `kNoSlot`.
  Value read(Slot slot);
  void write(Slot slot, Value value) { values_.insert_or_assign(slot, value); }
  /// Makes a routine part of the instruction that is being lowered.
  void lower(const Routine& routine);

  /// From instruction `first`, up to `last` at most.
  Trace trace(const Routine& routine, size_t first, size_t last) &&;
  /// `inputs` and `outputs` stand for the parameters and results of the script's main routine.
  static Opening trace_opening(const Script& script, const std::vector<Port>& inputs,
                               std::vector<Port> outputs);

 private:
  void lower(const Instruction& instruction);
  void advance(const Routine& routine, size_t first, size_t last);
  Trace finish(const Routine& routine, size_t first) &&;
  Slots inputs_behind(Value value) const;

  const Script& script_;
  Survey survey_;
  Trace trace_{};
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<Slot, Value> values_{&memory_};
};

}  // namespace ferrule
