# One library under the names of four of NVIDIA's. With this folder in LD_LIBRARY_PATH, the CUDA
# driver runs on it. It claims to be CUDA 12, which leaves the names of 13 to the real NVRTC.
find_library(NVRTC_LIBRARY libnvrtc.so.13 HINTS ${CUDA_INCLUDE_DIR}/../lib PATHS /usr/local/cuda/lib64)
find_library(CUDNN_GRAPH_LIBRARY libcudnn_graph.so.9 HINTS ${CUDNN_INCLUDE_DIR}/../lib
  PATHS /usr/local/cuda/lib64)
if(NOT NVRTC_LIBRARY OR NOT CUDNN_GRAPH_LIBRARY)
  message(WARNING "The tests' stand-in for CUDA needs NVRTC 13 and cuDNN 9, and is left out")
  return()
endif()

add_library(cuda_stand_in MODULE cublas.cpp cudnn.cpp driver.cpp nvrtc.cpp)
target_link_libraries(cuda_stand_in PRIVATE ${objects} NVIDIA::Headers ${NVRTC_LIBRARY})
target_compile_definitions(cuda_stand_in PRIVATE CUDNN_GRAPH_LIBRARY="${CUDNN_GRAPH_LIBRARY}")
target_compile_options(cuda_stand_in PRIVATE -O0)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(cuda_stand_in PRIVATE LINKER:--version-script=${exports})
set_target_properties(cuda_stand_in PROPERTIES CXX_VISIBILITY_PRESET default LINK_DEPENDS ${exports})
ferrule_compile_in_batches(cuda_stand_in)
foreach(name cuda.so cuda.so.1 nvrtc.so.12 cublasLt.so.12 cudnn.so.9)
  file(CREATE_LINK libcuda_stand_in.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name} SYMBOLIC)
endforeach()

add_test(NAME CudaStandIn.RunsTheDriverAndLibraryTests
  COMMAND ferrule_tests --gtest_filter=GpuDriver.*:GpuLibrary.*)
set_tests_properties(CudaStandIn.RunsTheDriverAndLibraryTests PROPERTIES
  ENVIRONMENT "FERRULE_GPU_DRIVER=cuda;LD_LIBRARY_PATH=${CMAKE_CURRENT_BINARY_DIR}")
