#pragma once

#include "devices/cpu/kernels/scaled_words.hpp"

// Products of two matrices that are both made on the spot, as in attention. Both are stored by
// depth, so that scaling them never reduces across lanes: the right side as one panel, and the left
// in strips that are a vector wide. Above its first word, each column has the terms of scaled.hpp.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

/// output = left * panel. Plain f32 reads no terms but the panel's scales, and those only with
/// `kept`.
struct StripProduct {
  /// The first word of the first strip, and the distance to the next strip.
  Source strips;
  /// The output gets more rows than this, up to a whole strip.
  int64_t rows;
  int64_t words;
  const float* panel;
  int64_t vectors;
  /// Laid out as the panel is.
  float* output;
  /// For paired f32, which otherwise takes plain steps.
  bool may_pair;
  /// Optional: each column of the output is multiplied by its element, and gets the product added.
  const float* kept = nullptr;
};

/// The most vectors in a panel: with half a strip of rows, what the registers hold.
constexpr int64_t strip_panel_vectors(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::f32 || arithmetic == Arithmetic::vnni_int16 ? 3 : 2;
}

void multiply_strips(Arithmetic arithmetic, const StripProduct& product);

/// Turns up to `kLanes` rows, times `factor`, into a vector of columns. It pads both with zeros.
void rows_to_columns(Source rows, Extent extent, float factor, Target columns);
/// The reverse, with a factor for each of the columns.
void columns_to_rows(Source columns, Extent extent, const float* factors, Target rows);

/// What columns will be multiplied by, which sets how large their i16 may be.
enum class Partner : uint8_t {
  scaled,   // columns that are scaled in the same way
  weights,  // from 0 to `kMostElement`: they are not scaled to a norm, which would take a pass
};

/// Makes words of a vector of columns, in place, and sets their scales. In int16 no product with
/// the partner can leave an i32, and in paired f32 each gets a 2-norm from 1 to 2. A row of zeros
/// has to follow an odd depth. Returns the largest norm that they had, or infinity if one is too
/// large or too small to square. Plain f32 needs no scales, and gives 0.
float scale_columns(Arithmetic arithmetic, Target columns, int64_t depth, Partner partner);
/// If the arithmetic is paired, sets the cross terms for a product of this many words.
void set_cross_terms(Arithmetic arithmetic, Target columns, int64_t words);
/// In paired f32: false if a few elements of a column are so large that their rounding errors would
/// drown the others.
bool are_columns_even(Source columns, int64_t depth);

/// The largest element of a word: the sum of two has to fit too, if they are paired.
inline constexpr float kMostElement = 16383;

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
