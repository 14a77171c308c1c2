#pragma once

#include <cstdint>
#include <vector>

#include "bench/axes.hpp"
#include "ferrule/shape.hpp"

namespace ferrule::cli {

/// The sizes of one inference.
struct Sizes {
  /// One for each input.
  std::vector<Shape> shapes;
  int64_t batch;
  int64_t tokens;
  int64_t past_tokens;
};

/// Gives every open axis a length: that of its like in another input, or else a usual one.
Sizes choose_sizes(const std::vector<PartialShape>& shapes, const InputAxes& axes);

}  // namespace ferrule::cli
