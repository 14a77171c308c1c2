# Finds the libraries, and names the Debian packages of those that are missing.
include(FetchContent)

# One that must be installed, as the target PkgConfig::<name>.
macro(ferrule_system_library name module debian_package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} IMPORTED_TARGET ${module})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing ${debian_package})
  endif()
endmacro()

# One that is downloaded from GitHub unless it is installed. The rest is for FetchContent_Declare.
macro(ferrule_library name debian_package repository release)
  if(NOT ${name}_FOUND)
    FetchContent_Declare(${name}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${release} SYSTEM ${ARGN})
    list(APPEND downloads ${name})
    list(APPEND in_place_of_downloads ${debian_package})
  endif()
endmacro()

# The same for one that is headers alone and has no CMake package.
macro(ferrule_header_library target name debian_package repository release folder header)
  find_path(${name}_INCLUDE_DIR ${header})
  set(${name}_FOUND ${${name}_INCLUDE_DIR})
  set(source ${FETCHCONTENT_BASE_DIR}/${name})
  ferrule_library(${name} ${debian_package} ${repository} ${release}
    SOURCE_DIR ${source} SOURCE_SUBDIR nothing_to_build)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE
    $<IF:$<BOOL:${${name}_FOUND}>,${${name}_INCLUDE_DIR},${source}/${folder}>)
endmacro()

find_package(Threads REQUIRED)
find_package(PkgConfig)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing pkgconf)
endif()
# hwloc and OpenCL's loader are opened at run time, so the library needs only their headers.
ferrule_system_library(hwloc hwloc>=2.4 libhwloc-dev)
ferrule_header_library(OpenCL::Headers opencl opencl-c-headers KhronosGroup/OpenCL-Headers
  v2023.02.06 . CL/cl.h)
ferrule_header_library(protozero::protozero protozero libprotozero-dev mapbox/protozero
  v1.7.1 include protozero/pbf_reader.hpp)
ferrule_system_library(xxhash libxxhash>=0.8 libxxhash-dev)

find_package(fmt 9.1 QUIET)
ferrule_library(fmt libfmt-dev fmtlib/fmt 9.1.0)
find_package(hwy 1.0.3 QUIET)
ferrule_library(hwy libhwy-dev google/highway 1.0.7)
find_package(nlohmann_json 3.11 QUIET)
ferrule_library(nlohmann_json nlohmann-json3-dev nlohmann/json v3.11.3)
find_package(pugixml 1.13 QUIET)
ferrule_library(pugixml libpugixml-dev zeux/pugixml v1.15)

if(FERRULE_BUILD_CLI)
  find_package(CLI11 2.1 QUIET)
  ferrule_library(CLI11 libcli11-dev CLIUtils/CLI11 v2.4.2)
endif()
if(FERRULE_BUILD_CLI OR FERRULE_BUILD_FUZZERS)
  ferrule_system_library(jpeg libjpeg libjpeg-dev)
  ferrule_system_library(libzip libzip libzip-dev)
  ferrule_system_library(spng spng libspng-dev)
endif()
if(FERRULE_BUILD_PYTHON)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
  if(NOT Python_FOUND)
    list(APPEND missing python3-dev)
  endif()
endif()
if(FERRULE_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    list(APPEND missing libgmock-dev)
  endif()
endif()

string(JOIN " " packages ${missing} ${in_place_of_downloads})
if(missing)
  message(FATAL_ERROR "Ferrule's build lacks some packages. On Debian or Ubuntu:\n"
    "  sudo apt install ${packages}")
elseif(downloads)
  message(WARNING "Downloading libraries from GitHub. To use Debian's or Ubuntu's instead:\n"
    "  sudo apt install ${packages}")
  foreach(option FMT_INSTALL PUGIXML_INSTALL
      HWY_ENABLE_CONTRIB HWY_ENABLE_EXAMPLES HWY_ENABLE_INSTALL HWY_ENABLE_TESTS)
    set(${option} OFF CACHE BOOL "")
  endforeach()
  FetchContent_MakeAvailable(${downloads})
endif()
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy ALIAS hwy)
endif()
