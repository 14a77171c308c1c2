#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <numbers>

#include "base/arithmetic.hpp"
#include "base/system/memory.hpp"
#include "ops/elementwise.hpp"

// The innermost loops, which are all that is compiled for each instruction set. They run on one
// thread, on f32 unless they say otherwise, and touch no byte outside what they are given. Strides
// count elements.
namespace ferrule::cpu {

/// With two or four vectors across, six rows of sums fill 12 of 16 or 24 of 32 registers.
inline constexpr int64_t kTileRows = 6;

inline constexpr int64_t kFloatBytes = sizeof(float);
inline constexpr int64_t kLineFloats = kCacheLine / kFloatBytes;

struct Extent {
  int64_t rows = 0;
  int64_t columns = 0;
};

/// Rows of adjacent elements.
struct Target {
  float* data = nullptr;
  int64_t stride = 0;

  Target at(int64_t row, int64_t column) const { return {data + row * stride + column, stride}; }
};

struct Source {
  const float* data = nullptr;
  int64_t stride = 0;
  /// Each row is one element, repeated. Only the elementwise kernels accept this.
  bool repeats = false;

  Source() = default;
  Source(const float* data, int64_t stride, bool repeats = false)
      : data(data), stride(stride), repeats(repeats) {}
  Source(Target target) : Source(target.data, target.stride) {}
  Source at(int64_t row, int64_t column) const {
    return {data == nullptr ? nullptr : data + row * stride + (repeats ? 0 : column), stride,
            repeats};
  }
};

struct Bounds {
  float low = -ops::kInfinity;
  float high = ops::kInfinity;
};

/// The left side of a product, as pointers: row `r` is made of the segments that start at
/// `starts[segment * count + r]`. With a segment for each tap, no patches are copied.
struct Rows {
  const float* const* starts;
  int64_t count;
  int64_t segments;
  int64_t segment_depth;
  /// Added to every pointer.
  int64_t offset = 0;
  /// Zeros, for segments in the padding to start at. A tile leaves out those that all its rows
  /// have.
  const float* padding = nullptr;
};

/// output = clamp(rows * panel + bias + addend)
struct PanelProduct {
  Rows rows;
  /// For each step of depth, `columns` weights, padded to whole vectors.
  const float* panel;
  int64_t columns;
  const float* bias;  // optional
  Source addend;      // optional; it may be the output
  Bounds bounds;
  Target output;
  /// Weights that are needed next. As many as the panel has are fetched towards the cache.
  const float* upcoming;
  /// The output is scratch that has just been used, and needs no fetching.
  bool is_cached = false;
};

/// output = rows * matrix, for a matrix that is not packed. Each row is one segment.
struct UnpackedProduct {
  Rows rows;
  /// It has a row for each step of depth, or if it is transposed, for each column.
  Source matrix;
  bool is_transposed;
  int64_t columns;
  Target output;
};

/// output = left * right, for dense matrices of f64 or of integers of 32 or 64 bits.
struct WideProduct {
  element::Type type;
  const void* left;
  const void* right;
  void* output;
  Extent extent;
  int64_t depth;
};

/// Winograd's F(outputs, taps), along both axes of an image or only along its rows. The square ones
/// have 3 taps and 2 or 4 outputs, and the others are F(4, 3), F(5, 4) and F(4, 5).
struct WinogradForm {
  int64_t outputs;
  int64_t taps;
  bool is_square;

  int64_t side() const { return outputs + taps - 1; }
  int64_t point_count() const { return is_square ? side() * side() : side(); }
  /// Where polynomials are evaluated, besides infinity. With square roots of two, the error for a
  /// side of 6 is several times less than with the usual 1 and 2.
  std::vector<double> points() const {
    constexpr double root = std::numbers::sqrt2;
    if (side() == 4) return {0, 1, -1};
    if (side() == 6) return {0, root / 2, -root / 2, root, -root};
    return {0, 1, -1, 2, -2, 0.5, -0.5};
  }
};

/// output = clamp(transformed products + bias + addend), for one tile of a channels-last image.
struct WinogradTile {
  Source products;  // a row for each point
  int64_t channels;
  Extent extent;  // the pixels that are within the image
  int64_t image_width;
  const float* bias;  // optional
  Source addend;      // optional; it has rows as the output has
  Bounds bounds;
  Target output;  // a row for each pixel of the image
};

/// The softmax, row by row, all but for the last division: each row of the output
/// has yet to be multiplied by its element of `shares`.
struct SoftmaxRows {
  Source input;
  Target output;
  float* shares;
  Extent extent;
};

struct NormalizedRows {
  Source input;
  Target output;
  Extent extent;
  float epsilon;
  bool subtracts_mean;
  const float* scale;  // optional
  const float* bias;   // optional
};

/// What a lane of elements is reduced to. NaN spreads to the result, except for the matches.
enum class Fold : uint8_t {
  sum,
  min,
  max,
  squared_distances,  // the sum of (x - centre)^2
  exponentials,       // the sum of exp(x - centre), over the elements that differ from the centre
  match_count,        // the number of elements that equal the centre
  first_match,        // the index of the first that does or is NaN, and infinity if none
};

/// The lanes are the rows or the columns. Each has a centre and a result.
struct FoldedLanes {
  Fold kind;
  Source input;
  Extent extent;
  const float* centres;  // zeros if it is null
  float* results;
  /// That of each lane's first element.
  int64_t first_index = 0;
};

/// Casts adjacent elements.
using Conversion = void (*)(const void* source, void* destination, int64_t count);

class CodeKernels;
class DecoderKernels;
class ImageKernels;
class NarrowKernels;
class ScaledKernels;
enum class Arithmetic : uint8_t;
struct AttentionTask;

class Kernels {
 public:
  /// Floats in a vector.
  const int64_t lanes;
  /// The most columns in a panel.
  const int64_t panel_width;

  virtual void multiply_panel(const PanelProduct& product) const = 0;
  virtual void multiply_unpacked(const UnpackedProduct& product) const = 0;
  virtual void multiply_wide(const WideProduct& product) const = 0;
  virtual const ScaledKernels& scaled() const = 0;
  virtual const NarrowKernels& narrow() const = 0;
  virtual const DecoderKernels& decoder() const = 0;
  virtual const CodeKernels& codes() const = 0;

  /// Each of `tiles` has a segment for each of its pixels, and gets a row of `output` at each of as
  /// many points.
  virtual void winograd_inputs(WinogradForm form, const Rows& tiles, Target output,
                               int64_t point_stride) const = 0;
  /// False if a transformed product is not finite.
  virtual bool winograd_outputs(WinogradForm form, const WinogradTile& tile) const = 0;

  virtual const ImageKernels& images() const = 0;

  /// For the operators that `has_kernel` accepts. The output may be an input.
  virtual void unary(const ops::Unary& op, Source x, Target output, Extent extent) const = 0;
  virtual void binary(const ops::Binary& op, Source a, Source b, Target output,
                      Extent extent) const = 0;
  /// In place. There may be no terms.
  virtual void scale_columns(Target x, Extent extent, const float* factors,
                             const float* terms) const = 0;

  /// False, and nothing is written, if an arithmetic other than f32 would lose too much.
  virtual bool attend(Arithmetic arithmetic, const AttentionTask& task) const = 0;

  virtual void exponentiate(const SoftmaxRows& rows) const = 0;
  void scale_rows(Target rows, Extent extent, const float* factors) const {
    binary({ops::Binary::Kind::multiply}, rows, {factors, 1, true}, rows, extent);
  }
  /// The whole softmax of each column. The output is laid out as the input is.
  virtual void softmax_columns(Source x, float* output, Extent extent) const = 0;
  virtual void normalize(const NormalizedRows& rows) const = 0;
  /// One sum for each column or for each row, times `factor`.
  virtual void sum_columns(Source x, Extent extent, float factor, float* sums) const = 0;
  virtual void sum_rows(Source x, Extent extent, float factor, float* sums) const = 0;
  virtual void fold_rows(const FoldedLanes& block) const = 0;
  virtual void fold_columns(const FoldedLanes& block) const = 0;

  /// Null for a pair of types that has no kernel.
  virtual Conversion conversion(element::Type from, element::Type to) const = 0;

 protected:
  constexpr Kernels(int64_t lanes, int64_t panel_width) : lanes(lanes), panel_width(panel_width) {}
  ~Kernels() = default;
};

inline bool has_kernel(const ops::Unary& op) {
  using enum ops::Unary::Kind;
  constexpr std::array kinds{abs,   negate,  clip,      ceil,         erf,        exp,
                             floor, gelu,    gelu_tanh, hard_sigmoid, hard_swish, leaky_relu,
                             round, sigmoid, silu,      sqrt,         tanh,       cos,
                             elu,   log,     sin,       softplus,     atan};
  return std::ranges::count(kinds, op.kind) > 0;
}

inline bool has_kernel(const ops::Binary& op) {
  using enum ops::Binary::Kind;
  return op.kind == add || op.kind == subtract || op.kind == multiply || op.kind == divide ||
         op.kind == min || op.kind == max;
}

}  // namespace ferrule::cpu
