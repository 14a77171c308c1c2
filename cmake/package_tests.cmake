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

set_tests_properties(Package.Installs PROPERTIES FIXTURES_SETUP installation)
set_tests_properties(Package.BuildsAndRunsTheExample PROPERTIES
  FIXTURES_REQUIRED installation
  PASS_REGULAR_EXPRESSION "The digit is 7")
