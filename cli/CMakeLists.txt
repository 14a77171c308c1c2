file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_cli ${sources})
target_include_directories(ferrule_cli PRIVATE .)
target_link_libraries(ferrule_cli PRIVATE
  ferrule::ferrule CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::jpeg
  PkgConfig::libzip PkgConfig::spng Threads::Threads)
set_target_properties(ferrule_cli PROPERTIES
  OUTPUT_NAME ferrule
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
# Only what is timed, or loops over elements, is worth the build time that optimising takes.
target_compile_options(ferrule_cli PRIVATE -O0)
list(FILTER sources INCLUDE REGEX
  "/(benchmark|bmp|conversion|difference|jpeg|latencies|made_up_input|npy|summary).cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
ferrule_compile_in_batches(ferrule_cli)

install(TARGETS ferrule_cli COMPONENT runtime)
