#pragma once

#include "devices/gpu/expression.hpp"
#include "graph/graph.hpp"

// Where f16 is used, when it is allowed. The graph's types stay f32, and so does all arithmetic
// outside the matrix units: f16 is only how a value is kept in memory.
namespace ferrule::gpu {

/// A kernel's part in that.
struct Halves {
  /// It may round the matrices that it multiplies.
  bool multiplies = false;
  /// Its result is kept in f16. What is past the range of that becomes the nearest number in it.
  bool stores = false;

  bool operator==(const Halves&) const = default;
};

/// For a graph as the device is given it: has it any product that f16 is for?
bool suits_halves(const Graph& graph);

/// Gives each node of a fused graph its `Halves`.
std::unique_ptr<Graph> mark_halves(const Graph& graph);

/// It only adds and activates, so its result is about as large as what it reads.
bool keeps_scale(const Expression& expression);

}  // namespace ferrule::gpu
