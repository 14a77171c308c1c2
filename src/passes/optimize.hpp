#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ferrule {

/// Simplifies a graph and recognises the formulas in it, for any device.
std::unique_ptr<Graph> optimize(const Graph& graph);
std::unique_ptr<Graph> optimize(std::unique_ptr<Graph> graph);

}  // namespace ferrule
