#pragma once

#include "graph/graph.hpp"

namespace ferrule::cpu {

/// True if it can be proved that each position on the first axis of the outputs follows from that
/// position of the inputs alone, whenever their first axes are equally long. The graph is fused.
bool keeps_samples_apart(const Graph& graph);

/// `length`, with `samples` for the first axis of every input.
Dim with_samples(const Dim& length, const Dim& samples);

}  // namespace ferrule::cpu
