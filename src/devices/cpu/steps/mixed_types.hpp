#pragma once

#include "devices/cpu/planners.hpp"
#include "ops/block_loop.hpp"

namespace ferrule::cpu {

struct MapFunction {
  ops::BlockLoop::Function run;
  /// For each element, besides reading and writing it.
  int64_t cycles = 0;
};

/// A step that applies a function to inputs that broadcast to `shape`, and follows their layout.
Operand plan_map(const Planning& planning, std::string_view kernel, MapFunction function,
                 std::span<const Operand> inputs, element::Type type, const Shape& shape);
Operand plan_cast(const Planning& planning, const Operand& input, element::Type type);

}  // namespace ferrule::cpu
