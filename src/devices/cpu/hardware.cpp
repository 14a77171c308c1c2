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
  offer(HWY_AVX3, {"AVX512", avx512::kKernels});
  offer(HWY_AVX2, {"AVX2", avx2::kKernels});
  offer(HWY_SSSE3, {"SSSE3", ssse3::kKernels});
#else
  offer(HWY_NEON, {"NEON", neon::kKernels});
#endif
  require(!sets.empty(), "this CPU is too old: Ferrule needs SSSE3 or NEON");
  return sets;
}

}  // namespace ferrule::cpu
