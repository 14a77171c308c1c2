# These use the shared library, as applications do. Their own code is not worth optimising.
add_executable(ferrule_soak main.cpp exercises.cpp stable.cpp subjects.cpp)
add_executable(ferrule_exit exit.cpp subjects.cpp)
foreach(target ferrule_soak ferrule_exit)
  target_link_libraries(${target} PRIVATE ferrule::ferrule fmt::fmt Threads::Threads)
  target_compile_options(${target} PRIVATE -O0)
  ferrule_compile_in_batches(${target})
endforeach()

add_test(NAME Soak.FindsNoFault COMMAND ferrule_soak 4 1)
add_test(NAME Soak.ExitsWithCallsInFlight COMMAND ferrule_exit)
set_tests_properties(Soak.ExitsWithCallsInFlight PROPERTIES
  ENVIRONMENT MALLOC_PERTURB_=165 # so that what is freed too early cannot go on working
  FAIL_REGULAR_EXPRESSION .
  TIMEOUT 120)
