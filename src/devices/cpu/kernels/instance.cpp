#include "devices/cpu/kernels/simd.hpp"

namespace ferrule::cpu::FERRULE_ISA {

// Data only: nothing of an instruction set may run before the CPU is known to have it.
constexpr SimdKernels kInstance;
extern const Kernels* const kKernels = &kInstance;

}  // namespace ferrule::cpu::FERRULE_ISA
