#pragma once

#include "devices/cpu/convolution/blocks.hpp"
#include "devices/cpu/planners.hpp"

// The blocks of mobile networks spend their time moving a wide tensor through memory, twice. Run a
// few rows at a time through all its layers, a block keeps that tensor in the cache.
namespace ferrule::cpu {

/// A member of a block. Only the first has an `input`; the others have just its shape.
struct Stage {
  const WindowBlock::Member* member;
  Layer layer;
};

/// The members of a block that are to run together.
struct Stages {
  const Stage* dense;  // optional
  const Stage* window;
  const Stage* pointwise;  // optional
  bool gives_means;
};

struct BlockResults {
  std::vector<Operand> outputs;
  /// False if that stage is better off as a step of its own.
  bool includes_pointwise;
};

/// False if the window stage has too few rows and channels to keep the threads busy.
bool has_tasks_for_depth_first(const Planning& planning, const Layer& window);

BlockResults plan_depth_first(const Planning& planning, Stages stages);

}  // namespace ferrule::cpu
