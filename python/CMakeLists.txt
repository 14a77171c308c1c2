find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_bindings NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_bindings PRIVATE ferrule::ferrule fmt::fmt Python::NumPy)
target_compile_definitions(_bindings PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
set_target_properties(_bindings PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
ferrule_compile_in_batches(_bindings)

nanobind_add_stub(_bindings_stub
  MODULE _bindings
  OUTPUT _bindings.pyi
  PYTHON_PATH $<TARGET_FILE_DIR:_bindings>
  DEPENDS _bindings)

# Only a wheel takes these.
install(TARGETS _bindings DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_bindings.pyi
  DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
