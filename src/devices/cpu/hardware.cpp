#include "devices/cpu/hardware.hpp"

#include <hwy/detect_compiler_arch.h>

namespace ferrule::cpu {

// clang-format off
namespace avx512 { extern const Kernels* const kKernels; }
namespace avx2 { extern const Kernels* const kKernels; }
namespace ssse3 { extern const Kernels* const kKernels; }
namespace neon { extern const Kernels* const kKernels; }
// clang-format on

std::vector<InstructionSet> available_instruction_sets() {
  // Highway could tell, but loading its library runs a timer for milliseconds.
  std::vector<InstructionSet> sets;
#ifdef FERRULE_WITH_AVX512
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    if (__builtin_cpu_supports("avx512vnni"))
      sets.push_back({"AVX512_VNNI", avx512::kKernels, true});
    sets.push_back({"AVX512", avx512::kKernels});
  }
#endif
#ifdef FERRULE_WITH_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
      __builtin_cpu_supports("f16c")) {
    if (__builtin_cpu_supports("avxvnni")) sets.push_back({"AVX2_VNNI", avx2::kKernels, true});
    sets.push_back({"AVX2", avx2::kKernels});
  }
#endif
#ifdef FERRULE_WITH_SSSE3
  if (__builtin_cpu_supports("ssse3")) sets.push_back({"SSSE3", ssse3::kKernels});
#endif
#ifdef FERRULE_WITH_NEON
  sets.push_back({"NEON", neon::kKernels});  // every aarch64 has it
#endif
  require(!sets.empty(), "this CPU has none of the instruction sets that Ferrule was built for");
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
