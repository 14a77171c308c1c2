#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ferrule::cpu {

/// Puts the CPU's operators on codes into a graph that has quantisation, and spells out the rest.
std::unique_ptr<Graph> fuse_quantized(const Graph& graph);

}  // namespace ferrule::cpu
