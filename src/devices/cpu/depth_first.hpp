#pragma once

#include "devices/cpu/planners.hpp"

// The blocks of mobile networks spend their time moving a wide tensor through memory, twice. Run a
// few rows at a time through all its layers, a block keeps that tensor in the cache.
namespace ferrule::cpu {

/// A layer of a block. Only the first has an `input`; the others have just its shape.
struct Stage {
  ops::Conv conv;
  Layer layer;
};

/// `stages` are those of a `DepthwiseBlock`. None if running them one by one is as quick.
std::optional<Operand> plan_depth_first(const Planning& planning, std::span<const Stage> stages);

}  // namespace ferrule::cpu
