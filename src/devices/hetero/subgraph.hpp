#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "devices/hetero/partition.hpp"

namespace ferrule::hetero {

/// How a part's ports are joined to the others', by the ids of the whole graph's values.
struct Wiring {
  struct Source {
    size_t value;
    /// The port takes no elements: it has an axis of length 0, and then the value's axes.
    bool is_outline;
  };
  struct Destination {
    size_t value;
    /// Which output of the whole graph it is, if any.
    std::optional<size_t> output;
  };
  std::vector<Source> inputs;
  std::vector<Destination> outputs;
};

struct Subgraph {
  std::unique_ptr<Graph> graph;
  Wiring wiring;
};

/// One part as a graph of its own, which knows as much of its shapes as the whole does. `outputs`
/// are the numbers of the whole graph's outputs that it is to give.
Subgraph cut_out(const Dataflow& flow, const Partition& parts, size_t part,
                 std::span<const size_t> outputs);

}  // namespace ferrule::hetero
