# Installs the library so that find_package(ferrule) gives ferrule::ferrule.
include(CMakePackageConfigHelpers)

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# Its calls to its own exports then need neither a look-up at their first use nor a jump at each.
target_link_options(ferrule PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
# Before 1.0, each minor version may break the interface.
set_target_properties(ferrule PROPERTIES
  LINK_DEPENDS ${exports}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
write_basic_package_version_file(ferrule-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS ferrule EXPORT ferrule
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ferrule TYPE INCLUDE COMPONENT development)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferrule-config.cmake
  DESTINATION ${package_dir} COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/ferrule-config-version.cmake
  DESTINATION ${package_dir} COMPONENT development)
