#pragma once

#include "devices/cpu/kernels/simd.hpp"

// The only code that is written for one instruction set at a time.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

/// sum += a * b, in the register that holds `sum`. Given the intrinsic, g++ 12 moves the sums of a
/// tile from register to register, which costs 7% on Zen 3.
HWY_INLINE void accumulate(Vec& sum, Vec a, Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
