#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <vector>

#include "graph/graph.hpp"

// A model in terms that no format shares and every format can be put in. Most scripts lower to one
// graph. One that branches, loops, or finds out a rank only as it runs, is cut into stages: each
// stage is a graph, and the host does what lies between.
namespace ferrule {

/// The number of one of a script's values.
using Slot = size_t;
using Slots = SmallVector<Slot, 3>;
/// For an optional input or output that is left out.
inline constexpr Slot kNoSlot = std::numeric_limits<Slot>::max();

/// What a slot holds while a script runs.
struct Variable {
  /// An array, a sequence, or an empty handle for an optional value that is absent.
  Tensor tensor;
  /// A bit for each axis whose length is unlikely to differ next time, so that a stage may be
  /// compiled for that length alone.
  uint32_t fixed_axes = 0;
  /// The same for the elements.
  bool is_constant = false;

  static Variable constant(Tensor tensor) { return {std::move(tensor), ~0U, true}; }
  bool is_fixed(size_t axis) const { return axis < kMaxRank && (fixed_axes >> axis & 1) != 0; }
};

uint32_t fixed_axes_of(const PartialShape& shape);

/// Thrown when a lowering needs the elements of a value that is not constant.
class NeedsElements : public Undetermined {
 public:
  explicit NeedsElements(Value value)
      : Undetermined("a value must be constant here"), value(value) {}
  Value value;
};

class Tracer;
struct Routine;

/// What runs a script.
class Host {
 public:
  virtual Variable& operator[](Slot slot) = 0;
  /// A copy, or the variable itself if nothing reads it after the instruction at hand.
  virtual Variable take(Slot slot) = 0;
  /// The routine finds its parameters, and leaves its results, in their slots.
  virtual void run(const Routine& routine) = 0;

 protected:
  ~Host() = default;
};

/// One node of the model.
struct Instruction {
  std::shared_ptr<const Origin> origin;
  /// With those that its own routines read.
  Slots reads;
  Slots writes;
  /// Adds it to a graph, or throws `Undetermined`.
  std::function<void(Tracer&)> lower;
  /// Does it on the host, where it cannot be lowered.
  std::function<void(Host&)> execute;
  /// Those of its routine's own slots that nothing reads after it.
  Slots expiring;
};

struct Routine {
  Slots parameters;
  std::vector<Instruction> instructions;
  Slots results;

  /// Drops the instructions that no result needs, and finds where slots expire. Returns those that
  /// it reads from the routines around it.
  Slots finish();
};

struct Script {
  Routine main;
  size_t slot_count = 0;
  std::map<Slot, Tensor> weights;
  /// From a branch's result to the slot that it is passed on to, so that a model's output can be
  /// computed in place.
  std::map<Slot, Slot> successors;
  /// From the origin of an instruction in a subgraph to that of the main routine's that holds it.
  std::map<const Origin*, const Origin*> owners;
};

}  // namespace ferrule
