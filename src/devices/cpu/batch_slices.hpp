#pragma once

#include "runtime/program.hpp"

namespace ferrule::cpu {

/// Runs a batch a few samples at a time, if the graph keeps them apart and their activations would
/// together overflow this much cache. `whole` runs the fused graph, which outlives the result.
std::unique_ptr<Execution> slice_batches(const Graph& graph, std::unique_ptr<Execution> whole,
                                         int64_t cache_bytes);

}  // namespace ferrule::cpu
