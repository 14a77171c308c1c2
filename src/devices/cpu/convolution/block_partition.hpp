#pragma once

#include "devices/cpu/convolution/sliding.hpp"

namespace ferrule::cpu {

/// A task of a block is a band of an image's rows, in a slice of the wide channels. Neighbouring
/// bands both compute the rows that their windows share, and only a task with all the channels can
/// take in the pointwise stage.
struct BlockPartition {
  int64_t bands = 1;
  int64_t slices = 1;
};

struct BlockCosts {
  // Rough times on one core, for all the channels.
  int64_t dense_row = 0;
  int64_t window_row = 0;
  int64_t pointwise_row = 0;
  /// The elements that each band has to fetch.
  int64_t weights = 0;
  /// Slices are made of these.
  int64_t panels = 0;
};

/// `wide` is the window stage's.
BlockPartition choose_partition(const Planning& planning, const Sliding& wide,
                                const BlockCosts& costs);

}  // namespace ferrule::cpu
