include(headers.cmake)

# Compiled apart from the engine's layers, so that it can include only the public headers.
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
add_library(ferrule_provider OBJECT ${sources})
target_include_directories(ferrule_provider PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(ferrule_provider SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(ferrule_provider PRIVATE fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(ferrule_provider PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")
ferrule_compile_in_batches(ferrule_provider)

get_property(objects GLOBAL PROPERTY ferrule_objects)
add_library(onnxruntime_ep_ferrule MODULE)
target_link_libraries(onnxruntime_ep_ferrule PRIVATE ferrule_provider ${objects})
# nodelete: ONNX Runtime unloads a provider even while a session's threads still run its code.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
target_link_options(onnxruntime_ep_ferrule PRIVATE
  LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--no-undefined)
set_target_properties(onnxruntime_ep_ferrule PROPERTIES LINK_DEPENDS ${exports})

ferrule_search_nvidia_wheels(onnxruntime_ep_ferrule)
install(TARGETS onnxruntime_ep_ferrule DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT provider)
