#pragma once

#include "devices/cpu/multiplier.hpp"
#include "devices/cpu/sliding.hpp"

namespace ferrule::cpu {

/// The patches under a window as the rows of a product, made of pointers to the pixels.
class Patches {
 public:
  /// Each tap has `tap_depth` elements.
  Patches(const Sliding& sliding, int64_t tap_depth)
      : sliding_(sliding), tap_depth_(tap_depth), zeros_(std::max(tap_depth, sliding.channels)) {}

  const Sliding& sliding() const { return sliding_; }
  int64_t depth() const { return sliding_.taps() * tap_depth_; }
  int64_t table_bytes(int64_t pixels) const {
    return pixels * sliding_.taps() * int64_t{sizeof(float*)};
  }
  /// The rows for these output pixels, written into `table`.
  Rows rows(const float* input, Interval pixels, const float** table) const;

 private:
  Sliding sliding_;
  int64_t tap_depth_;
  std::vector<float> zeros_;  // a whole pixel, for taps in the padding to point to
};

/// Convolution as one product for each group.
class DirectConvolution {
 public:
  DirectConvolution(const Planning& planning, Patches patches, const Operand& filters,
                    int64_t groups, bool has_dense_weights);

  const Multiplier& multiplier() const { return multiplier_; }
  int64_t scratch_bytes(int64_t pixels) const {
    return multiplier_.scratch_bytes(pixels) + patches_.table_bytes(pixels);
  }
  int64_t scratch_bytes() const { return scratch_bytes(tasks_.most_rows()); }
  /// Some pixels of a convolution with one group, on this thread. `destination` is at the first,
  /// and `scratch` starts on a line of the cache.
  void run_pixels(const float* input, const float* packed, Interval pixels,
                  const Destination& destination, float* scratch) const {
    multiplier_.multiply(prepare(input, packed, pixels, scratch), packed, {0, columns_},
                         destination);
  }
  void run(const Frame& frame, const float* input, const float* packed,
           const Destination& destination) const;

 private:
  Multiplier::Left prepare(const float* input, const float* packed, Interval pixels,
                           float* scratch) const;

  Patches patches_;
  int64_t channels_;  // of one group, in and out
  int64_t columns_;
  /// Tasks see the groups side by side, each padded to whole panels, so that narrow groups share a
  /// table of rows and read whole lines of the cache.
  int64_t padded_columns_;
  Multiplier multiplier_;
  ProductTasks tasks_;
};

/// A matrix for each group, with a column for each of its filters.
Multiplier multiplier_for_filters(const Planning& planning, const Operand& filters, int64_t groups,
                                  bool has_dense_weights);

/// The layer's input in a layout that suits it, and the convolution of that.
std::pair<Operand, DirectConvolution> prepare_direct_convolution(const Planning& planning,
                                                                 const ops::Conv& conv,
                                                                 const Layer& layer);

}  // namespace ferrule::cpu
