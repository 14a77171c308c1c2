# Installs Ferrule, then builds and runs examples/cpp against the installation alone.
set(scratch ${PROJECT_BINARY_DIR}/package_test)

add_test(NAME Package.Installs
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${scratch}/prefix)
add_test(NAME Package.BuildsAndRunsTheExample
  COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR}/examples/cpp ${scratch}/example
    --build-generator ${CMAKE_GENERATOR}
    --build-options -DCMAKE_PREFIX_PATH=${scratch}/prefix -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}
    --test-command read_digit ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx)
add_test(NAME Package.ShowsTheSettingsOfEachDevice
  COMMAND ${scratch}/example/show_properties ${PROJECT_SOURCE_DIR}/examples/digits/digits.onnx
    AUTO ${PROJECT_SOURCE_DIR}/examples/cpp/auto.json)

set_tests_properties(Package.Installs PROPERTIES FIXTURES_SETUP installation)
set_tests_properties(Package.BuildsAndRunsTheExample PROPERTIES
  FIXTURES_REQUIRED installation
  FIXTURES_SETUP examples
  PASS_REGULAR_EXPRESSION "The digit is 7")
set_tests_properties(Package.ShowsTheSettingsOfEachDevice PROPERTIES
  FIXTURES_REQUIRED examples
  PASS_REGULAR_EXPRESSION "  CPU:.*    LOG_LEVEL: LOG_DEBUG.*    PERF_COUNT: YES.*ENABLE_STARTUP_FALLBACK: NO")
