#pragma once

#include <vector>

#include "support.hpp"

namespace ferrule::ort {

/// How a graph is shared between Ferrule and the other providers.
struct Claim {
  /// No path between two nodes of one leads through a node outside it.
  std::vector<Nodes> partitions;
  std::vector<Refusal> refusals;
};

bool is_subgraph(Ort::ConstGraph graph);

/// All that the target can run, in as few partitions as the other nodes allow.
Claim make_claim(Ort::ConstGraph graph, const Target& target);

}  // namespace ferrule::ort
