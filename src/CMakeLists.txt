ferrule_layer(base LINKS fmt::fmt Threads::Threads PkgConfig::xxhash ${CMAKE_DL_LIBS})
target_include_directories(ferrule_base SYSTEM PRIVATE ${hwloc_INCLUDE_DIRS}) # loaded on demand
ferrule_layer(graph USES base)
ferrule_layer(ops USES graph)
ferrule_layer(formats/onnx USES ops)
ferrule_layer(formats/ir USES onnx LINKS pugixml::pugixml)
ferrule_layer(passes USES ops)
ferrule_layer(config USES base)
target_link_libraries(ferrule_config PRIVATE nlohmann_json::nlohmann_json)
ferrule_layer(formats/stored USES onnx config LINKS nlohmann_json::nlohmann_json)
ferrule_layer(runtime USES passes config)
ferrule_layer(devices/cpu USES runtime LINKS hwy::hwy)
ferrule_layer(devices/gpu USES runtime LINKS OpenCL::Headers)
include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
ferrule_layer(devices/virtual USES runtime)
ferrule_layer(devices/auto USES virtual)
ferrule_layer(devices/hetero USES virtual)
ferrule_layer(devices/batch USES virtual)
ferrule_layer(api USES onnx ir stored cpu gpu auto hetero batch)
add_subdirectory(devices/cpu/kernels)
ferrule_precompile_headers(
  ferrule_base ferrule_ops ferrule_onnx ferrule_passes ferrule_runtime ferrule_cpu ferrule_gpu ferrule_api)
ferrule_compile_in_batches(
  ferrule_base ferrule_graph ferrule_ops ferrule_onnx ferrule_passes ferrule_config ferrule_runtime
  ferrule_cpu ferrule_gpu ferrule_virtual ferrule_auto ferrule_hetero ferrule_batch ferrule_stored
  ferrule_ir ferrule_api)

target_compile_definitions(ferrule_api PRIVATE FERRULE_VERSION="${PROJECT_VERSION}"
  FERRULE_VERSION_NUMBERS=${PROJECT_VERSION_MAJOR},${PROJECT_VERSION_MINOR},${PROJECT_VERSION_PATCH})
# Reference kernels are plain loops, which only -O3 vectorises.
target_compile_options(ferrule_ops PRIVATE $<$<CONFIG:Release>:-O3> -fno-math-errno)

get_property(objects GLOBAL PROPERTY ferrule_objects)
add_library(ferrule SHARED)
add_library(ferrule::ferrule ALIAS ferrule)
ferrule_search_nvidia_wheels(ferrule)
target_link_libraries(ferrule PRIVATE ${objects})
target_compile_features(ferrule PUBLIC cxx_std_20)
target_include_directories(ferrule PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
