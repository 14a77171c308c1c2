# Linked from the layers' objects, so that tests can reach what the shared library hides.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
get_property(objects GLOBAL PROPERTY ferrule_objects)
add_executable(ferrule_tests ${sources})
target_link_libraries(ferrule_tests PRIVATE ${objects} GTest::gmock_main PkgConfig::hwloc)
# The tests' own code is not worth the time that it takes to optimise.
target_compile_options(ferrule_tests PRIVATE -O0)
ferrule_precompile_headers(ferrule_tests)
target_precompile_headers(ferrule_tests PRIVATE <gmock/gmock.h>)

include(GoogleTest)
gtest_discover_tests(ferrule_tests DISCOVERY_MODE PRE_TEST)

if(FERRULE_CUDA)
  add_subdirectory(cuda_stand_in)
endif()

# Those that scripts/soak runs under ThreadSanitizer, where the others would take long to build.
set(thread_sources ${sources})
list(FILTER thread_sources INCLUDE REGEX
  "/((async|auto|batch|hetero|interruption|multi|nested_devices|weight_block)_test|test_device|virtual_trial|trial|layers|gpu_target).cpp$")
add_executable(ferrule_thread_tests EXCLUDE_FROM_ALL ${thread_sources})
target_link_libraries(ferrule_thread_tests PRIVATE ${objects} GTest::gmock_main)
target_compile_options(ferrule_thread_tests PRIVATE -O0)
