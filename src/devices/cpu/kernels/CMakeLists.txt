# Each kernel is compiled once for each instruction set, as Highway's only target, and the device
# picks a set at run time. Highway enables the instructions function by function, with no -m flag, so
# inline code from other headers never picks them up.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(all_sets neon)
  add_compile_options(-ffp-contract=fast) # as with AVX2
  # Or Highway 1.0.3 would enable the cryptographic extension, which a Raspberry Pi 4 lacks.
  add_compile_definitions(TOOLCHAIN_MISS_SYS_AUXV_H)
else()
  set(all_sets avx2 avx512 ssse3)
endif()
set(FERRULE_INSTRUCTION_SETS ${all_sets} CACHE STRING "Those that the kernels are compiled for")
set(highway_avx2 HWY_AVX2)
set(highway_avx512 HWY_AVX3)
set(highway_neon HWY_BASELINE_NEON)
set(highway_ssse3 HWY_SSSE3)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(name IN LISTS FERRULE_INSTRUCTION_SETS)
  string(TOUPPER FERRULE_WITH_${name} is_built)
  target_compile_definitions(ferrule_cpu PRIVATE ${is_built})
  add_library(ferrule_${name} OBJECT ${sources})
  target_link_libraries(ferrule_${name} PRIVATE ferrule_cpu)
  target_compile_definitions(ferrule_${name} PRIVATE
    FERRULE_ISA=${name} HWY_BASELINE_TARGETS=${highway_${name}} HWY_COMPILE_ONLY_STATIC)
  ferrule_precompile_headers(ferrule_${name})
  target_precompile_headers(ferrule_${name} PRIVATE <hwy/highway.h>)
  # Highway silences these for GCC's own intrinsics, with pragmas that precompiling loses.
  target_compile_options(ferrule_${name} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
  set_property(GLOBAL APPEND PROPERTY ferrule_objects ferrule_${name})
endforeach()

# Interleaves the long, independent chains of unrolled polynomials, which overflow the CPU's own window.
set_source_files_properties(attention.cpp elementwise.cpp rows.cpp sliding.cpp PROPERTIES COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
