file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_cli ${sources})
target_link_libraries(ferrule_cli PRIVATE ferrule::ferrule CLI11::CLI11 fmt::fmt PkgConfig::libzip)
set_target_properties(ferrule_cli PROPERTIES
  OUTPUT_NAME ferrule
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
# Optimising the argument parser would double its build time and gain nothing.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS ferrule_cli COMPONENT runtime)
