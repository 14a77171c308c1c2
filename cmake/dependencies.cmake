# A library is the installed package if there is one, and otherwise a pinned release. hwloc,
# xxHash, libzip and GdkPixbuf always come from the system.
include(FetchContent)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)

set(FMT_INSTALL OFF CACHE BOOL "")
FetchContent_Declare(fmt
  GIT_REPOSITORY https://github.com/fmtlib/fmt.git
  GIT_TAG 9.1.0
  SYSTEM
  FIND_PACKAGE_ARGS 9.1)

foreach(part CONTRIB EXAMPLES INSTALL TESTS)
  set(HWY_ENABLE_${part} OFF CACHE BOOL "")
endforeach()
FetchContent_Declare(hwy
  GIT_REPOSITORY https://github.com/google/highway.git
  GIT_TAG 1.0.7
  SYSTEM
  FIND_PACKAGE_ARGS 1.0.3)

FetchContent_Declare(nlohmann_json
  GIT_REPOSITORY https://github.com/nlohmann/json.git
  GIT_TAG v3.11.3
  SYSTEM
  FIND_PACKAGE_ARGS 3.11)

set(PUGIXML_INSTALL OFF CACHE BOOL "")
FetchContent_Declare(pugixml
  GIT_REPOSITORY https://github.com/zeux/pugixml.git
  GIT_TAG v1.15
  SYSTEM
  FIND_PACKAGE_ARGS 1.13)

FetchContent_MakeAvailable(fmt hwy nlohmann_json pugixml)
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()

# protozero is headers alone, and installs no CMake package.
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  FetchContent_Declare(protozero
    GIT_REPOSITORY https://github.com/mapbox/protozero.git
    GIT_TAG v1.7.1
    SOURCE_SUBDIR include)
  FetchContent_MakeAvailable(protozero)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()
add_library(protozero::protozero INTERFACE IMPORTED)
target_include_directories(protozero::protozero INTERFACE ${PROTOZERO_INCLUDE_DIR})

# OpenCL's loader is opened at run time, so only its headers are needed.
find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(NOT OPENCL_INCLUDE_DIR)
  FetchContent_Declare(opencl_headers
    GIT_REPOSITORY https://github.com/KhronosGroup/OpenCL-Headers.git
    GIT_TAG v2023.02.06
    SOURCE_SUBDIR CL)
  FetchContent_MakeAvailable(opencl_headers)
  set(OPENCL_INCLUDE_DIR ${opencl_headers_SOURCE_DIR})
endif()
add_library(OpenCL::Headers INTERFACE IMPORTED)
target_include_directories(OpenCL::Headers INTERFACE ${OPENCL_INCLUDE_DIR})

if(FERRULE_BUILD_CLI)
  if(FERRULE_READ_IMAGES)
    pkg_check_modules(gdk_pixbuf REQUIRED IMPORTED_TARGET gdk-pixbuf-2.0)
  endif()
  pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
  FetchContent_Declare(CLI11
    GIT_REPOSITORY https://github.com/CLIUtils/CLI11.git
    GIT_TAG v2.4.2
    SYSTEM
    FIND_PACKAGE_ARGS 2.1)
  FetchContent_MakeAvailable(CLI11)
endif()
