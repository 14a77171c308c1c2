#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ferrule::gpu {

/// Makes one wide product of those that give attention its queries, keys and values, and slices it.
/// On matrix units each alone takes hardly longer than its launch. Dead nodes are left behind.
std::unique_ptr<Graph> join_projections(const Graph& graph);

}  // namespace ferrule::gpu
