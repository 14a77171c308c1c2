#pragma once

#include "devices/cpu/kernels/kernels.hpp"

// Products whose rows and columns are scaled first, which lets them use cheaper arithmetic.
//
// Paired (Winograd, 1968): (a0 + w1)(a1 + w0) = a0 w0 + a1 w1 + a0 a1 + w0 w1. The last two are
// cross terms, which are summed once for each row and each column. So two products cost one
// multiplication and two additions, and a CPU whose adders are apart from its multipliers does a
// third, plain one meanwhile. Each row and column is scaled by a power of two to a mean square near
// 1, so that no sum of an input and a weight drowns either.
//
// int16: each is scaled to a 2-norm under 2^15.5 and rounded. By Cauchy and Schwarz, no dot product
// can then leave an i32.
namespace ferrule::cpu {

enum class Arithmetic : uint8_t { f32, paired_f32, int16, vnni_int16, paired_int16 };

constexpr bool is_paired(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::paired_f32 || arithmetic == Arithmetic::paired_int16;
}
constexpr bool is_int16(Arithmetic arithmetic) { return arithmetic >= Arithmetic::int16; }

/// The words of 32 bits that this many elements take.
constexpr int64_t words_for(Arithmetic arithmetic, int64_t elements) {
  return is_int16(arithmetic) ? ceil_div(elements, 2) : elements;
}

/// Paired steps go through a panel faster than the second level of cache delivers it, unless the
/// tile is tall. On Zen 5, 10 by 2 vectors ran at 1.48 times the plain kernel, and 5 by 4 at 1.17.
inline constexpr int64_t kPairedRows = 10;
inline constexpr int64_t kPairedVectors = 2;
/// Of every six words, the first four are two pairs.
inline constexpr int64_t kPairedRound = 6;

/// The most elements that share a scale. The error of int16 grows with its square root.
inline constexpr int64_t kMostScaledDepth = 768;

/// Before the words of a row or column stand what undoes its scale, and the sum of its cross terms.
/// Those are NaN in one that has to be multiplied plainly.
enum Terms : int8_t { kScaleTerm = -2, kCrossTerm = -1, kTermWords = 2 };

/// Multiplies a block of each row by `factors`, and scales it.
struct BlockScaling {
  Arithmetic arithmetic;
  Rows rows;
  /// Among the rows' segments, laid end to end. It also picks the factors.
  Interval depth;
  const float* factors;
  /// The first words. Each row has room for its terms before it, and for whole vectors.
  Target output;
};

/// Divides a block of some columns of weights by the channels' factors, and scales it.
struct ColumnScaling {
  Arithmetic arithmetic;
  Source weights;
  Extent extent;
  const float* factors;
  const float* inverses;
  /// The first words in their panel.
  Target output;
};

class ScaledKernels {
 public:
  /// False if a row has an infinity, or is too large or too small to square. A small one gets
  /// zeros.
  virtual bool scale(const BlockScaling& block) const = 0;
  /// True if each word, times its scale term and then its factor, is its weight again.
  virtual bool scale_columns(const ColumnScaling& block) const = 0;
  virtual void add_squares_of_rows(Source x, Extent extent, double* sums) const = 0;
  /// `sums` has room for whole vectors.
  virtual void add_squares_of_columns(Source x, Extent extent, double* sums) const = 0;
  /// The rows are one segment of scaled words, and the panel starts with its columns' terms.
  virtual void multiply_panel(Arithmetic arithmetic, const PanelProduct& product) const = 0;

 protected:
  ~ScaledKernels() = default;
};

}  // namespace ferrule::cpu
