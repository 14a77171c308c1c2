#pragma once

#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

/// A chain's inputs, each of which is adjacent or repeats along the innermost axis of `order`.
std::vector<Operand> chain_operands(const Planning& planning, std::span<const Operand> inputs,
                                    const Shape& shape, const Axes& order);

int64_t chain_scratch_bytes(const Chain& chain);

/// Runs a chain on this thread, in blocks that stay in the first level of cache.
void run_chain(const Kernels& kernels, const Chain& chain, std::span<const Source> inputs,
               Target output, Extent extent, float* scratch);

}  // namespace ferrule::cpu
