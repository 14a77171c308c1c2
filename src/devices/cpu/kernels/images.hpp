#pragma once

#include <optional>
#include <span>

#include "devices/cpu/kernels/kernels.hpp"
#include "ops/window.hpp"

// The kernels for those layers of a convolutional network that the tile kernel does not suit.
namespace ferrule::cpu {

/// The input position under one tap of the window for this output position.
inline int64_t position_of(const ops::WindowAxis& window, int64_t output, int64_t tap) {
  return output * window.stride - window.pad_begin + tap * window.dilation;
}

/// Some rows of a channels-last image that a window slides over.
struct SlidingRows {
  /// For each output row, the `height` input rows under its window. Those in the padding are null.
  const float* const* inputs;
  int64_t height;
  int64_t input_width;
  int64_t input_pixel_stride;
  ops::WindowAxis window;  // along a row
  int64_t count;
  Extent extent;  // of each output row: pixels by channels
  Target output;  // a row for each pixel
  int64_t output_row_stride;
};

/// Each output channel reads the input channels of its own group: one, or a few within one vector.
struct DepthwiseFilter {
  const float* weights;  // [vector of channels][input row][channel of the group][tap][lane]
  int64_t group_size;
  const float* bias;                     // optional
  std::optional<ops::Unary> activation;  // one that `applies` accepts
  /// Optional. Each channel's results are added to its element.
  float* totals;

  static bool applies(const std::optional<ops::Unary>& activation) {
    using enum ops::Unary::Kind;
    return !activation || activation->kind == clip || activation->kind == silu ||
           activation->kind == hard_swish;
  }
};

/// The sum under a window is multiplied by a factor for its row, and by one for its column.
struct AverageFactors {
  const float* by_row;
  const float* by_column;
};

/// A plane of reals is `(x + shift) * factor`, for one channel `x` of an image.
struct PlaneRecipe {
  static constexpr int64_t kMostChannels = 4;

  int64_t channel;
  float shift = 0;
  float factor = 1;

  bool operator==(const PlaneRecipe&) const = default;
};

class ImageKernels {
 public:
  virtual void depthwise(const SlidingRows& rows, const DepthwiseFilter& filter) const = 0;
  virtual void max_pool(const SlidingRows& rows) const = 0;
  virtual void average_pool(const SlidingRows& rows, AverageFactors factors) const = 0;

  static constexpr int64_t kLeastInterleavedRows = 4;
  /// Writes these columns of `rows` one after another.
  virtual void interleave(std::span<const float* const> rows, Interval columns,
                          float* output) const = 0;
  /// output = rows * matrix, as dot products. `columns` has a row for each column of the matrix.
  virtual void multiply_by_columns(const Rows& rows, Source columns, int64_t count,
                                   Target output) const = 0;
  /// From `count` pixels of interleaved channels, a row of `planes` for each recipe.
  virtual void make_planes(const uint8_t* pixels, int64_t count, int64_t channels,
                           std::span<const PlaneRecipe> recipes, Target planes) const = 0;
  virtual void make_planes(const float* pixels, int64_t count, int64_t channels,
                           std::span<const PlaneRecipe> recipes, Target planes) const = 0;

 protected:
  ~ImageKernels() = default;
};

}  // namespace ferrule::cpu
