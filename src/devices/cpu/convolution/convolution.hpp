#pragma once

#include "devices/cpu/convolution/prologue.hpp"
#include "devices/cpu/products/multiplier.hpp"

namespace ferrule::cpu {

/// For each tap and each of these output pixels, as `Rows` has them: its input pixel, or `padding`.
template <class T>
void point_at_patches(const Sliding& sliding, const T* input, const T* padding, Interval pixels,
                      const T** table);

/// The patches under a window as the rows of a product, made of pointers to the pixels.
class Patches {
 public:
  /// Each tap has `tap_depth` elements.
  Patches(const Sliding& sliding, int64_t tap_depth)
      : sliding_(sliding), tap_depth_(tap_depth), zeros_(std::max(tap_depth, sliding.channels)) {}

  /// For an input whose pixels are adjacent, and whose channels are `stride` apart.
  struct Planes {
    const ImageKernels* kernels;
    int64_t stride;
  };
  Patches(const Sliding& sliding, Planes planes);

  const Sliding& sliding() const { return sliding_; }
  /// Then a patch goes column by column, and otherwise row by row.
  bool is_planar() const { return planes_.has_value(); }
  int64_t depth() const { return sliding_.taps() * tap_depth_; }
  int64_t table_bytes(int64_t pixels) const {
    return planes_ ? interleaved_bytes(pixels) : pixels * sliding_.taps() * int64_t{sizeof(float*)};
  }
  /// The rows for these output pixels, written into `table`.
  Rows rows(const float* input, Interval pixels, const float** table) const;

 private:
  int64_t interleaved_bytes(int64_t pixels) const;
  Rows interleaved_rows(const float* input, Interval pixels, const float** table) const;

  Sliding sliding_;
  int64_t tap_depth_;
  std::vector<float> zeros_;  // for taps in the padding to point to
  std::optional<Planes> planes_;
};

/// Convolution as one product for each group.
class DirectConvolution {
 public:
  DirectConvolution(const Planning& planning, Patches patches, const Operand& filters,
                    int64_t groups, bool has_dense_weights);

  const Multiplier& multiplier() const { return multiplier_; }
  /// The operand that the functions below take as `packed`.
  Operand plan_weights(const Planning& planning) const;
  std::string_view name() const;
  int64_t scratch_bytes(int64_t pixels) const {
    return multiplier_.scratch_bytes(pixels) + round_up(patches_.table_bytes(pixels), kCacheLine);
  }
  int64_t scratch_bytes(const std::optional<Prologue>& prologue = std::nullopt) const;
  /// Some pixels and filters of a convolution with one group, on this thread. `destination` is at
  /// the first pixel, and `scratch` starts on a line of the cache.
  void run_block(const float* input, const float* packed, Interval pixels, Interval filters,
                 const Destination& destination, float* scratch) const {
    multiply(prepare(input, packed, pixels, scratch), packed, filters, destination, 0);
  }
  /// A `prologue` gives the input in the place of `input`.
  void run(const Frame& frame, const float* input, const float* packed,
           const Destination& destination, const std::optional<Prologue>& prologue) const;

 private:
  Multiplier::Left prepare(const float* input, const float* packed, Interval pixels,
                           float* scratch) const;
  void multiply(const Multiplier::Left& left, const float* packed, Interval columns,
                const Destination& destination, int64_t group) const;

  const Kernels* kernels_;
  std::optional<Operand> few_filters_;
  Patches patches_;
  int64_t channels_;  // of one group, in and out
  int64_t columns_;
  /// Tasks see the groups side by side, each padded to whole panels, so that narrow groups share a
  /// table of rows and read whole lines of the cache.
  int64_t padded_columns_;
  Multiplier multiplier_;
  ProductTasks tasks_;
};

/// So few that each result is a dot product.
bool are_few(const Hardware& hardware, const Operand& filters, int64_t groups);

/// A matrix for each group, with a column for each of its filters.
View matrices_of_filters(const View& filters, int64_t groups);
Multiplier multiplier_for_filters(const Planning& planning, const Operand& filters, int64_t groups,
                                  bool has_dense_weights, bool goes_by_columns = false);

/// The layer's input in a layout that suits it, and the convolution of that.
std::pair<Operand, DirectConvolution> prepare_direct_convolution(const Planning& planning,
                                                                 const ops::Conv& conv,
                                                                 const Layer& layer);

/// True if the chain's result would be channels-last, with enough channels to be read in place.
bool suits_prologue(std::span<const Operand> chain_inputs, const Shape& shape);

Operand plan_direct_convolution(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                                const std::optional<Prologue>& prologue);

}  // namespace ferrule::cpu
