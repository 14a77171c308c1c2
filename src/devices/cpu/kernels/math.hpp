#pragma once

#include <limits>
#include <numbers>

#include "devices/cpu/kernels/simd.hpp"

// Functions of vectors. A NaN always comes out as a NaN. The polynomials are minimax fits or
// series, each within 2e-7 of its function over the stated range.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// Where either is a NaN, x86 gives the second operand.
HWY_INLINE Vec at_least(Vec x, Vec low) {
  return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vec at_most(Vec x, Vec high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}
HWY_INLINE Vec clamp(Vec x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}
HWY_INLINE Vec maximum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE Vec minimum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }

/// With the coefficients from the constant term up.
template <class... Higher>
HWY_INLINE Vec polynomial(Vec x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(lowest));
  }
}

/// Adding this rounds a small float to a whole number, and leaves that number's biased exponent in
/// the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n for a rounded n from -127, which gives zero, to 128, which gives infinity.
HWY_INLINE Vec power_of_two(Vec n_plus_rounder) {
  const hn::RebindToUnsigned<Floats> bits;
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, n_plus_rounder)));
}

/// 2^x on [-0.5, 0.5].
HWY_INLINE Vec exp2_near_zero(Vec x) {
  return polynomial(x, 1, 0.693146978F, 0.24022242F, 0.0555073375F, 0.00967151667F, 0.00132647387F);
}

/// 2^x for x up to 128. What would be subnormal is mostly flushed to zero.
HWY_INLINE Vec exp2(Vec x) {
  x = at_least(x, splat(-127));
  const Vec rounded = x + splat(kRounder);
  return exp2_near_zero(x - (rounded - splat(kRounder))) * power_of_two(rounded);
}

/// Accurate over the whole range, subnormal results included.
HWY_INLINE Vec exp(Vec x) {
  x = clamp(x, -110, 90);
  const Vec n = hn::MulAdd(x, splat(kLog2E), splat(kRounder)) - splat(kRounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  const Vec rest =
      hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  const Vec half = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vec other_half = n - (half - splat(kRounder)) + splat(kRounder);
  return exp2_near_zero(rest * splat(kLog2E)) * power_of_two(half) * power_of_two(other_half);
}

HWY_INLINE Vec elu(Vec x, float alpha) {
  // Near zero, subtracting 1 from the exponential would cancel.
  const Vec near = x * polynomial(x, 1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                  1.0F / 5040, 1.0F / 40320);
  const Vec below = hn::IfThenElse(x > splat(-0.5F), near, exp(x) - splat(1));
  return hn::IfThenElse(x < splat(0), below * splat(alpha), x);
}

/// log(1 + x) on [-0.5, 1], as the series of 2 atanh(x / (2 + x)).
HWY_INLINE Vec log1p_near_zero(Vec x) {
  const Vec ratio = x / polynomial(x, 1, 0.5F), square = ratio * ratio;
  const Vec higher =
      polynomial(square, 1.0F / 12, 1.0F / 80, 1.0F / 448, 1.0F / 2304, 1.0F / 11264, 1.0F / 53248);
  return hn::MulAdd(ratio, square * higher, ratio);
}

HWY_INLINE Vec log(Vec x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<Floats> words;
  const auto is_subnormal = x < splat(Limits::min());
  const auto bits = hn::BitCast(words, hn::IfThenElse(is_subnormal, x * splat(0x1p23F), x));
  // x = 2^exponent * fraction, with a fraction between the roots of 1/2 and 2.
  const auto exponent =
      hn::ShiftRight<23>(bits - hn::BitCast(words, splat(std::numbers::sqrt2_v<float> / 2)));
  const Vec fraction = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent));
  const Vec twos = hn::ConvertTo(kFloats, exponent) - hn::IfThenElseZero(is_subnormal, splat(23));
  const Vec usual =
      hn::MulAdd(twos, splat(std::numbers::ln2_v<float>), log1p_near_zero(fraction - splat(1)));
  const Vec undefined =
      hn::IfThenElse(x == splat(0), splat(-Limits::infinity()), splat(Limits::quiet_NaN()));
  return hn::IfThenElse(x > splat(0), hn::IfThenElse(x < splat(Limits::infinity()), usual, x),
                        undefined);
}

HWY_INLINE Vec softplus(Vec x) {
  return at_least(x, splat(0)) + log1p_near_zero(exp(hn::Neg(hn::Abs(x))));
}

/// x - count * pi / 2, computed in f64 since nearly all of it cancels.
HWY_INLINE Vec less_quarter_turns(Vec x, Vec count) {
  const hn::Half<Floats> half;
  const hn::Rebind<double, hn::Half<Floats>> wide;
  const auto subtract = [&](auto own_x, auto own_count) FERRULE_INLINE {
    return hn::DemoteTo(
        half, hn::NegMulAdd(hn::PromoteTo(wide, own_count), hn::Set(wide, std::numbers::pi / 2),
                            hn::PromoteTo(wide, own_x)));
  };
  return hn::Combine(kFloats, subtract(hn::UpperHalf(half, x), hn::UpperHalf(half, count)),
                     subtract(hn::LowerHalf(half, x), hn::LowerHalf(half, count)));
}

/// sin(x + kQuarterTurns * pi / 2): the sine for 0, and the cosine for 1.
template <int kQuarterTurns>
HWY_INLINE Vec sine(Vec x) {
  constexpr float rounder = 0x1.8p23F + kQuarterTurns;  // leaves the quadrant in the low bits
  const Vec rounded = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), splat(rounder));
  const Vec angle = less_quarter_turns(x, rounded - splat(rounder)), square = angle * angle;
  const Vec odd = angle * polynomial(square, 1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const Vec even =
      polynomial(square, 1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const hn::RebindToUnsigned<Floats> words;
  const auto quadrant = hn::BitCast(words, rounded);
  const auto is_turned = hn::RebindMask(kFloats, hn::TestBit(quadrant, hn::Set(words, 1)));
  const Vec sign = hn::BitCast(kFloats, hn::ShiftLeft<31>(hn::ShiftRight<1>(quadrant)));
  const Vec result = hn::Xor(hn::IfThenElse(is_turned, even, odd), sign);

  // From here on, an f32 cannot count the quarter turns.
  const auto is_huge = hn::Abs(x) > splat(0x1p20F);
  if (HWY_LIKELY(hn::AllFalse(kFloats, is_huge))) return result;
  std::array<float, kLanes> lanes;
  Whole().store(x, lanes.data());
  for (float& lane : lanes) lane = kQuarterTurns == 0 ? std::sin(lane) : std::cos(lane);
  return hn::IfThenElse(is_huge, Whole().load(lanes.data()), result);
}

HWY_INLINE Vec atan(Vec x) {
  // Turning back by an eighth or a quarter of a circle leaves a tangent of at most sqrt(2) - 1.
  constexpr float root = std::numbers::sqrt2_v<float>, eighth = std::numbers::pi_v<float> / 4;
  const Vec size = hn::Abs(x), one = splat(1);
  const auto choose = [&](Vec flat, Vec middling, Vec steep) FERRULE_INLINE {
    return hn::IfThenElse(size > splat(root + 1), steep,
                          hn::IfThenElse(size > splat(root - 1), middling, flat));
  };
  const Vec rest = choose(size, size - one, splat(-1)) / choose(one, size + one, size);
  const Vec series = polynomial(rest * rest, 1, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9,
                                -1.0F / 11, 1.0F / 13, -1.0F / 15);
  const Vec turned = choose(splat(0), splat(eighth), splat(2 * eighth));
  return hn::CopySignToAbs(hn::MulAdd(rest, series, turned), x);
}

/// numerator / (1 + exp(-x))
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x) {
  Vec power = x * splat(-kLog2E);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // these two need no bounds, which saves a third
  asm("" : "+v"(power.raw));  // fused with the product, the difference would not be whole
  const Vec fraction{_mm512_reduce_ps(power.raw, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)};
  const Vec exponential{
      _mm512_maskz_scalef_ps(0xFFFF, exp2_near_zero(fraction).raw, (power - fraction).raw)};
#else
  const Vec exponential = exp2(at_most(power, splat(128)));
#endif
  return numerator / (splat(1) + exponential);
}

HWY_INLINE Vec hard_swish(Vec x) { return x * clamp(polynomial(x, 0.5F, 1.0F / 6), 0, 1); }

HWY_INLINE Vec tanh(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec small =
      size * polynomial(x * x, 1, -0.333329466F, 0.133207242F, -0.0526717563F, 0.0164374685F);
  const Vec large = splat(1) - times_sigmoid(splat(2), size * splat(-2));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.55F), small, large), x);
}

/// From here on the fit below has reached zero.
inline constexpr float kFarTail = 16;

/// The normal distribution's share above x, for x in [0, kFarTail], from a minimax fit of its
/// logarithm: within 2e-7, and up to x = 4 also within 0.05%.
HWY_INLINE Vec normal_tail(Vec x) {
  return exp2(polynomial(x, -1, -1.15112436F, -0.459020883F, -0.0530776903F, 0.00787288416F,
                         -0.000710239168F, 2.69952234e-05F));
}

HWY_INLINE Vec erf(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec small = size * polynomial(x * x, 1.12837909F, -0.376119295F, 0.112737343F,
                                      -0.0263602117F, 0.00415879021F);
  const Vec tail =
      normal_tail(at_most(size * splat(std::numbers::sqrt2_v<float>), splat(kFarTail)));
  const Vec large = hn::NegMulAdd(splat(2), tail, splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.75F), small, large), x);
}

HWY_INLINE Vec gelu(Vec x) {
  const Vec size = at_most(hn::Abs(x), splat(kFarTail));
  return hn::NegMulAdd(size, normal_tail(size), at_least(x, splat(0)));
}

HWY_INLINE Vec gelu_tanh(Vec x) {
  constexpr float root_8_by_pi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return times_sigmoid(x, x * polynomial(x * x, root_8_by_pi, root_8_by_pi * 0.044715F));
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
