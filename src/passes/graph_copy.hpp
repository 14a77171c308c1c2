#pragma once

#include <functional>
#include <memory>

#include "graph/graph.hpp"

namespace ferrule {

/// For a pass that has looked at the whole graph first, which a `Rule` cannot. `copy_node` is given
/// each node but the inputs, with the copies of what it reads, and adds what takes its place.
std::unique_ptr<Graph> copy_graph(
    const Graph& graph,
    const std::function<Values(Graph& copy, const Node& node, const Values& inputs)>& copy_node);

}  // namespace ferrule
