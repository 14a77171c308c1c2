#pragma once

#include "base/arithmetic.hpp"
#include "graph/op.hpp"

namespace ferrule::ops {

/// Makes a line of new length from an old one. Each position of a line is a block of elements.
struct LineFilter {
  element::Type type;
  int64_t length;
  int64_t new_length;
  int64_t block;
  /// Each new position has this many offsets and weights. A single tap is copied, with no weight.
  int64_t taps;
  std::vector<int64_t> offsets;
  Tensor weights;
  /// The other new positions get the one element of `filler`.
  Interval inside;
  Tensor filler;
  /// Each position only appears twice, which is the commonest filter of all.
  bool doubles = false;
  /// The old line is u8. Only for a filter of f32 that has several taps and no filler.
  bool reads_bytes = false;
};

/// Filters one axis of a dense array, or two adjacent ones while the data is in the cache.
struct ResamplingPass {
  Shape output_shape;
  int64_t lines;
  LineFilter rows;
  /// For the axis that leads each block of `rows`.
  std::optional<LineFilter> columns;

  /// The work divides into this many independent pieces.
  int64_t pieces() const { return lines * rows.new_length; }
  int64_t scratch_bytes() const;
  void run(const void* input, void* output, Interval pieces, void* scratch) const;
};

}  // namespace ferrule::ops
