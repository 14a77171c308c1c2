#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// The part of a Concat's result that a value ends up as. Computed there, it needs no copy.
struct Place {
  size_t whole;  // the id of that result
  int64_t axis;
  int64_t start;
  int64_t whole_length;
};

/// By value id. A value that several Concats read goes to the last, which in a densely connected
/// block contains the others. Nested Concats on one axis share the outermost's result.
std::vector<std::optional<Place>> find_places(const Graph& graph);

}  // namespace ferrule
