#pragma once

#include "devices/cpu/kernels/multiply_add.hpp"
#include "devices/cpu/kernels/scaled.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

class SimdScaledKernels final : public ScaledKernels {
 public:
  bool scale(const BlockScaling& block) const override;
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
  static HWY_INLINE Vec add_sums(Vec a, Vec b) {
    return kAreInt16 ? as_words(as_ints(a) + as_ints(b)) : a + b;
  }
  static HWY_INLINE Vec negated_total(Vec sums) {
    return kAreInt16 ? as_words(hn::Neg(hn::SumOfLanes(kInts, as_ints(sums))))
                     : hn::Neg(hn::SumOfLanes(kFloats, sums));
  }
  static HWY_INLINE Vec to_floats(Vec sums) {
    return kAreInt16 ? hn::ConvertTo(kFloats, as_ints(sums)) : sums;
  }
};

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
