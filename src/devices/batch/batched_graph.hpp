#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace ferrule::batch {

/// An optimised graph that does what `graph` does for several requests at once. Each input and
/// output has a new first axis, of any length, with an item for each request.
///
/// Every operator is replaced by a rule under which no request's elements can reach another's
/// result. This throws, and names the node, if there is an operator that no rule covers.
std::unique_ptr<Graph> batched_graph(const Graph& graph);

}  // namespace ferrule::batch
