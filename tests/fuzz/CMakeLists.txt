# A libFuzzer program for each *_fuzzer.cpp, linked from the layers' objects.
get_property(objects GLOBAL PROPERTY ferrule_objects)
file(GLOB helpers CONFIGURE_DEPENDS *.cpp)
set(targets ${helpers})
list(FILTER helpers EXCLUDE REGEX "_fuzzer\\.cpp$")
list(FILTER targets INCLUDE REGEX "_fuzzer\\.cpp$")

add_library(fuzz_helpers OBJECT ${helpers})
target_link_libraries(fuzz_helpers PUBLIC ${objects} protozero::protozero)
add_custom_target(fuzzers)
foreach(file IN LISTS targets)
  cmake_path(GET file STEM name)
  add_executable(${name} ${file})
  target_link_libraries(${name} PRIVATE fuzz_helpers ${objects})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer LINKER:--wrap=mmap,--wrap=_Znwm)
  add_dependencies(fuzzers ${name})
endforeach()

set(cli ${PROJECT_SOURCE_DIR}/cli)
file(GLOB decoders ${cli}/images/*.cpp)
target_sources(input_file_fuzzer PRIVATE ${decoders}
  ${cli}/conversion.cpp ${cli}/files.cpp ${cli}/images.cpp ${cli}/npy.cpp ${cli}/npy_text.cpp
  ${cli}/npz.cpp ${cli}/text.cpp)
target_include_directories(input_file_fuzzer PRIVATE ${cli})
target_link_libraries(input_file_fuzzer PRIVATE PkgConfig::jpeg PkgConfig::libzip PkgConfig::spng)
ferrule_compile_in_batches(fuzz_helpers input_file_fuzzer)
