# ONNX Runtime's headers. Its wheels have none, so they come from conda-forge's smallest package,
# and are the same for every architecture.
set(ONNXRUNTIME_INCLUDE_DIR "" CACHE PATH
  "A folder with onnxruntime_cxx_api.h, of 1.24 or later. With none, the headers are downloaded")

if(NOT ONNXRUNTIME_INCLUDE_DIR)
  set(package onnxruntime-cpp-1.24.2-hc421db2_0_cpu)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/onnxruntime)
  file(DOWNLOAD https://conda.anaconda.org/conda-forge/linux-64/${package}.conda
    ${folder}/package.zip
    EXPECTED_HASH SHA256=b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c)
  file(ARCHIVE_EXTRACT INPUT ${folder}/package.zip DESTINATION ${folder})
  set(headers include/onnxruntime/core/session)
  file(ARCHIVE_EXTRACT INPUT ${folder}/pkg-${package}.tar.zst DESTINATION ${folder}
    PATTERNS ${headers})
  set_property(CACHE ONNXRUNTIME_INCLUDE_DIR PROPERTY VALUE ${folder}/${headers})
endif()
if(NOT EXISTS ${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_ep_c_api.h)
  message(FATAL_ERROR "ONNXRUNTIME_INCLUDE_DIR is ${ONNXRUNTIME_INCLUDE_DIR}, "
    "which has no onnxruntime_ep_c_api.h")
endif()
