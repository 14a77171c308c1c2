# ferrule_layer(<folder> [USES <layer>...] [LINKS <library>...])
#
# Makes a folder of src/ an object library, ferrule_<last part of the folder>. Its include root holds
# a link to that folder alone, so a layer can include only the layers that it uses.
function(ferrule_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LINKS")
  cmake_path(GET folder FILENAME name)
  cmake_path(GET folder PARENT_PATH parent)
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${root}/${folder} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/src/${folder}/kernels/") # built once per instruction set
  list(TRANSFORM layer_USES PREPEND ferrule_)
  add_library(ferrule_${name} OBJECT ${sources})
  target_include_directories(ferrule_${name} PUBLIC ${root} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(ferrule_${name} PUBLIC ${layer_USES} ${layer_LINKS})
  set_property(GLOBAL APPEND PROPERTY ferrule_objects ferrule_${name})
endfunction()

# Parsing these takes a third of the time that a typical file takes to compile.
function(ferrule_precompile_headers)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <atomic> <cmath> <deque> <filesystem> <functional> <map> <memory> <mutex>
      <optional> <ranges> <span> <string> <variant> <vector> <fmt/format.h>)
  endforeach()
endfunction()

# Compiles each target's files a batch at a time, which takes a third as long: most of a small file's
# time goes on templates that its neighbours instantiate too. In return, a name in an anonymous
# namespace must be the only one in its target.
function(ferrule_compile_in_batches)
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES
      UNITY_BUILD ${FERRULE_UNITY_BUILD}
      UNITY_BUILD_BATCH_SIZE 16)
    # GCC takes the files of a batch for headers.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endforeach()
endfunction()
