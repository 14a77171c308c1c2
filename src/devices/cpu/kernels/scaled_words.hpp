#pragma once

#include "devices/cpu/kernels/scaled.hpp"
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

class SimdScaledKernels final : public ScaledKernels {
 public:
  bool scale(const BlockScaling& block) const override;
  bool scale_columns(const ColumnScaling& block) const override;
  void add_squares_of_rows(Source x, Extent extent, double* sums) const override;
  void add_squares_of_columns(Source x, Extent extent, double* sums) const override;
  void multiply_panel(Arithmetic arithmetic, const PanelProduct& product) const override;
};

/// What an arithmetic does with vectors of its words, and of their sums.
template <Arithmetic kArithmetic>
struct Words {
  static constexpr bool kAreInt16 = is_int16(kArithmetic);

  static HWY_INLINE void multiply_add(Vec& sum, Vec a, Vec b) {
    if constexpr (!kAreInt16) {
      accumulate(sum, a, b);
    } else if constexpr (kArithmetic == Arithmetic::int16) {
      accumulate_int16(sum, a, b);
    } else {
      accumulate_int16_vnni(sum, a, b);
    }
  }
  static HWY_INLINE Vec add(Vec a, Vec b) {
    return kAreInt16 ? as_words(as_shorts(a) + as_shorts(b)) : a + b;
  }
  /// For vectors of any length.
  template <class Sums>
  static HWY_INLINE Sums add_sums(Sums a, Sums b) {
    constexpr hn::DFromV<Sums> floats;
    constexpr hn::RebindToSigned<decltype(floats)> ints;
    return kAreInt16 ? hn::BitCast(floats, hn::BitCast(ints, a) + hn::BitCast(ints, b)) : a + b;
  }
  static HWY_INLINE Vec subtract_sums(Vec a, Vec b) {
    return kAreInt16 ? as_words(as_ints(a) - as_ints(b)) : a - b;
  }
  static HWY_INLINE Vec to_floats(Vec sums) {
    return kAreInt16 ? hn::ConvertTo(kFloats, as_ints(sums)) : sums;
  }
};

template <class Words>
struct PairedSteps : PlainSteps<Words::multiply_add> {
  static constexpr int kRound = kPairedRound;

  template <int kRows, int kVectors>
  static HWY_INLINE void round(Vec (&sums)[kRows][kVectors], const auto& rows, int64_t k,
                               const float*& panel) {
    FERRULE_UNROLL for (int half = 0; half < 2; ++half) {
      const int first = 2 * half, second = first + 1, single = 4 + half;
      Vec weights[kRound][kVectors];
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
        const auto load = [&](int word) FERRULE_INLINE {
          weights[word][j] = hn::Load(kFloats, panel + (word * kVectors + j) * kLanes);
        };
        load(first), load(second), load(single);
      }
      FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
        // The plain step is another row's, so that it does not wait for the paired one.
        const int other = (i + kRows / 2) % kRows;
        const Vec a0 = splat(rows[i][k + first]), a1 = splat(rows[i][k + second]);
        const Vec a2 = splat(rows[other][k + single]);
        FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
          const Vec left = Words::add(a0, weights[second][j]);
          const Vec right = Words::add(a1, weights[first][j]);
          Words::multiply_add(sums[other][j], a2, weights[single][j]);
          Words::multiply_add(sums[i][j], left, right);
        }
      }
    }
    panel += kRound * kVectors * kLanes;
  }
};

// Far enough inside the range of a float that no square which matters is lost.
inline constexpr float kLeastSquares = 0x1p-100F;
inline constexpr float kMostSquares = 0x1p100F;

/// What the scales of a block depend on, besides its elements.
struct ScaleLimits {
  float share_of_each;
  /// Of an i16 that is to be paired. The sum of an input and a weight has to fit too.
  float most_paired;

  // Their norm keeps all but a few weights under 4.5 times their mean size. The inputs are what has
  // outliers, and get the rest.
  static HWY_INLINE ScaleLimits for_weights(int64_t depth) {
    const float share = 1 / static_cast<float>(depth);
    return {share, std::min(std::floor(4.5F * 46340 * std::sqrt(share)), 16383.0F)};
  }
  static HWY_INLINE ScaleLimits for_inputs(int64_t depth) {
    const ScaleLimits weights = for_weights(depth);
    return {weights.share_of_each, 32766 - weights.most_paired};
  }
};

/// How rows or columns are scaled, with a lane for each.
template <Arithmetic kArithmetic, class Lanes>
class Scales {
 public:
  HWY_INLINE Scales(Lanes squares, Lanes largest_square, ScaleLimits limits)
      : squares_(squares), largest_square_(largest_square), divisors_(divisors(limits)) {}

  HWY_INLINE auto are_in_range() const {
    return hn::And(squares_ >= all(kLeastSquares), squares_ <= all(kMostSquares));
  }
  HWY_INLINE Lanes multipliers() const {
    return hn::IfThenElseZero(are_in_range(), all(1) / divisors_);
  }
  /// One of zero or NaN makes the whole result so.
  HWY_INLINE Lanes terms() const {
    return hn::IfThenElse(are_in_range(), divisors_, squares_ * all(0));
  }
  /// One element alone selects from the other side, which plain steps give back exactly.
  HWY_INLINE Lanes unless_plain(Lanes crosses) const {
    if constexpr (is_int16(kArithmetic)) return crosses;
    return hn::IfThenElse(hn::And(are_in_range(), largest_square_ == squares_), all(NAN), crosses);
  }

 private:
  static constexpr hn::DFromV<Lanes> kTag{};
  // 2^15.5, less what rounding each element can add to the norm, and less the norm's own error.
  static constexpr float kMostNorm = 46340 - 14 - 2;
  static_assert(kMostScaledDepth <= 28 * 28);

  static HWY_INLINE Lanes all(float value) { return hn::Set(kTag, value); }

  HWY_INLINE Lanes divisors(ScaleLimits limits) const {
    if constexpr (is_int16(kArithmetic)) {
      const float most = is_paired(kArithmetic) ? limits.most_paired : 32767;
      return hn::Sqrt(hn::Max(squares_ * all(1 / (kMostNorm * kMostNorm)),
                              largest_square_ * all(1 / (most * most))));
    }
    // Halving the bits of a float halves its exponent, and its bias, which is then made up again.
    constexpr hn::RebindToUnsigned<hn::DFromV<Lanes>> bits;
    const auto mean_squares = hn::BitCast(bits, squares_ * all(limits.share_of_each));
    const auto roots = hn::ShiftRight<1>(mean_squares) + hn::Set(bits, 64 << 23);
    return hn::And(hn::BitCast(kTag, roots), all(ops::kInfinity));
  }

  Lanes squares_;
  Lanes largest_square_;
  Lanes divisors_;
};

/// Words of two i16, from these floats times `factor`.
HWY_INLINE Vec rounded_words(Vec low, Vec high, Vec factor) {
  const Vec rounder = splat(0x1.8p23F);  // leaves the nearest integer in the low bits
  return as_words(hn::Or(hn::And(as_ints(hn::MulAdd(low, factor, rounder)), hn::Set(kInts, 0xFFFF)),
                         hn::ShiftLeft<16>(as_ints(hn::MulAdd(high, factor, rounder)))));
}

/// Calls `body` with a constant, which is one of the arithmetics that this instruction set has.
HWY_INLINE auto with_arithmetic(Arithmetic arithmetic, auto body) {
  using enum Arithmetic;
  if constexpr (kLanes == 16) {
    if (arithmetic == paired_f32) return body(std::integral_constant<Arithmetic, paired_f32>());
    if (arithmetic == paired_int16) return body(std::integral_constant<Arithmetic, paired_int16>());
  }
  if constexpr (kLanes >= 8) {
    if (arithmetic == vnni_int16) return body(std::integral_constant<Arithmetic, vnni_int16>());
  }
  return body(std::integral_constant<Arithmetic, int16>());
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
