#pragma once

#include "devices/cpu/kernels/simd.hpp"

// The only code that is written for one instruction set at a time. A lane is a word of 32 bits,
// which holds a float, a sum in i32, or several smaller integers.
//
// Given intrinsics, g++ 12 moves the sums of a tile from register to register, which costs 7% on
// Zen 3. Assembly also needs no target attribute for VNNI, which Highway 1.0.3 does not enable.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

#define FERRULE_HAS_AVX2 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)

inline constexpr hn::Repartition<int32_t, Floats> kInts;
inline constexpr hn::Repartition<int16_t, Floats> kShorts;
inline constexpr hn::Repartition<uint8_t, Floats> kBytes;

HWY_INLINE auto as_ints(Vec words) { return hn::BitCast(kInts, words); }
HWY_INLINE auto as_shorts(Vec words) { return hn::BitCast(kShorts, words); }
HWY_INLINE auto as_bytes(Vec words) { return hn::BitCast(kBytes, words); }
HWY_INLINE Vec as_words(auto vector) { return hn::BitCast(kFloats, vector); }

/// sum += a * b, in the register that holds `sum`.
HWY_INLINE void accumulate(Vec& sum, Vec a, Vec b) {
#if FERRULE_HAS_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// The same for words of two i16, whose products are added to an i32 that wraps.
HWY_INLINE void accumulate_int16(Vec& sum, Vec a, Vec b) {
#if FERRULE_HAS_AVX2
  Vec products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(a.raw), "v"(b.raw));
#elif HWY_ARCH_X86
  sum = as_words(as_ints(sum) +
                 decltype(as_ints(sum)){_mm_madd_epi16(as_shorts(a).raw, as_shorts(b).raw)});
#else
  const auto low = [](Vec x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(as_ints(x))); };
  const auto high = [](Vec x) { return hn::ShiftRight<16>(as_ints(x)); };
  sum = as_words(as_ints(sum) + low(a) * low(b) + high(a) * high(b));
#endif
}

/// The same where each i16 of `a` holds a u8 and each of `b` an i8, so that a product fits in one.
HWY_INLINE void accumulate_widened(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_ARM_A64
  const auto products = as_shorts(a) * as_shorts(b);
  sum = as_words(decltype(as_ints(sum))(vpadalq_s16(as_ints(sum).raw, products.raw)));
#else
  accumulate_int16(sum, a, b);
#endif
}

/// As `accumulate_int16` in one instruction, only for a CPU that has VNNI.
HWY_INLINE void accumulate_int16_vnni(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif FERRULE_HAS_AVX2
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  accumulate_int16(sum, a, b);
#endif
}

/// The same for words of four u8 in `a` and four i8 in `b`, only for a CPU that has VNNI.
HWY_INLINE void accumulate_int8_vnni([[maybe_unused]] Vec& sum, [[maybe_unused]] Vec a,
                                     [[maybe_unused]] Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif FERRULE_HAS_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
}

/// The same for any CPU with AVX2, but only if `b` is within ±64: a pair of products saturates.
HWY_INLINE void accumulate_small_int8([[maybe_unused]] Vec& sum, [[maybe_unused]] Vec a,
                                      [[maybe_unused]] Vec b) {
#if FERRULE_HAS_AVX2
  alignas(Vec) static constexpr auto ones = [] {
    std::array<int16_t, 2 * kLanes> shorts{};
    shorts.fill(1);
    return shorts;
  }();
  Vec products;  // which leaves no register for the ones
  asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sum.raw), "=&v"(products.raw)
      : "v"(a.raw), "v"(b.raw), "m"(ones));
#endif
}

/// For floats below 2^31. Halves go to even, and NaN to the least i32.
HWY_INLINE auto nearest_ints(Vec x) {
#if FERRULE_HAS_AVX2
  decltype(as_ints(x)) ints;  // Highway's takes four more instructions, to saturate
  asm("vcvtps2dq %1, %0" : "=v"(ints.raw) : "v"(x.raw));
  return ints;
#else
  return hn::NearestInt(hn::IfThenElse(hn::IsNaN(x), splat(-0x1p31F), x));
#endif
}

/// From i16 to u8, which saturates. Each block of 128 bits gets that of `a` and then that of `b`.
HWY_INLINE Vec narrow_blocks(Vec a, Vec b) {
#if FERRULE_HAS_AVX2
  Vec bytes;
  asm("vpackuswb %2, %1, %0" : "=v"(bytes.raw) : "v"(a.raw), "v"(b.raw));
  return bytes;
#else
  constexpr hn::Rebind<uint8_t, hn::Repartition<int16_t, Floats> > half;
  return as_words(
      hn::Combine(kBytes, hn::DemoteTo(half, as_shorts(b)), hn::DemoteTo(half, as_shorts(a))));
#endif
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
