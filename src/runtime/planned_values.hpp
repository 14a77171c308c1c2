#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// By value id, whether it is a constant or shape arithmetic. Those are the planner's, whatever the
/// device.
std::vector<bool> planned_values(const Graph& graph);

}  // namespace ferrule
