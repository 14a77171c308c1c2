#pragma once

#include <numbers>

#include "devices/cpu/kernels/simd.hpp"

// Functions of vectors. A NaN always comes out as a NaN. The polynomials are minimax fits, each
// within 2e-7 of its function over the stated range.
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

/// numerator / (1 + exp(-x))
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x) {
  return numerator / (splat(1) + exp2(at_most(x * splat(-kLog2E), splat(128))));
}

HWY_INLINE Vec tanh(Vec x) {
  const Vec size = hn::Abs(x);
  const Vec small =
      size * polynomial(x * x, 1, -0.333329466F, 0.133207242F, -0.0526717563F, 0.0164374685F);
  const Vec large = splat(1) - times_sigmoid(splat(2), size * splat(-2));
  return hn::CopySignToAbs(hn::IfThenElse(size < splat(0.55F), small, large), x);
}

/// From here on the fit below has long reached zero, and is still falling.
inline constexpr float kFarTail = 16;

/// The normal distribution's share above x, for x in [0, kFarTail], from a fit of its logarithm.
HWY_INLINE Vec normal_tail(Vec x) {
  return exp2(polynomial(x, -1, -1.15112184F, -0.459041522F, -0.0530276573F, 0.00782349881F,
                         -0.00068933976F, 2.38614349e-05F));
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
