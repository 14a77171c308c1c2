#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ferrule::gpu {

/// The graph with its weights decoded, and its operators on codes spelt out in f32.
std::unique_ptr<Graph> expand_quantization(const Graph& graph);

}  // namespace ferrule::gpu
