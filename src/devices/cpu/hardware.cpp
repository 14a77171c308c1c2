#include "devices/cpu/hardware.hpp"

#include <hwy/targets.h>

namespace ferrule::cpu {

// clang-format off
namespace avx512 { extern const Kernels* const kKernels; }
namespace avx2 { extern const Kernels* const kKernels; }
namespace ssse3 { extern const Kernels* const kKernels; }
namespace neon { extern const Kernels* const kKernels; }
// clang-format on

std::vector<InstructionSet> available_instruction_sets() {
  std::vector<InstructionSet> sets;
  const auto offer = [&, supported = hwy::SupportedTargets()](int64_t target, InstructionSet set) {
    if ((supported & target) != 0) sets.push_back(set);
  };
#if HWY_ARCH_X86
  if (__builtin_cpu_supports("avx512vnni"))
    offer(HWY_AVX3, {"AVX512_VNNI", avx512::kKernels, true});
  offer(HWY_AVX3, {"AVX512", avx512::kKernels});
  if (__builtin_cpu_supports("avxvnni")) offer(HWY_AVX2, {"AVX2_VNNI", avx2::kKernels, true});
  offer(HWY_AVX2, {"AVX2", avx2::kKernels});
  offer(HWY_SSSE3, {"SSSE3", ssse3::kKernels});
#else
  offer(HWY_NEON, {"NEON", neon::kKernels});
#endif
  require(!sets.empty(), "this CPU is too old: Ferrule needs SSSE3 or NEON");
  return sets;
}

bool has_spare_adders() {
#if HWY_ARCH_X86
  return __builtin_cpu_is("amd");  // at full width, Intel's share the multipliers' ports
#else
  return false;
#endif
}

}  // namespace ferrule::cpu
