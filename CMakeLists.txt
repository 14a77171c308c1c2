cmake_minimum_required(VERSION 3.25)
project(ferrule VERSION 0.1.0 LANGUAGES CXX)

option(FERRULE_BUILD_TESTS "Build the C++ tests" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare)
add_subdirectory(src)

if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
