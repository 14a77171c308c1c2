# The CUDA driver of ferrule_gpu. NVIDIA's libraries are opened at run time, so only their headers
# are needed: from NVIDIA's wheels, if their site-packages is a prefix, or else from the toolkit.
if(FERRULE_CUDA)
  add_library(NVIDIA::Headers INTERFACE IMPORTED GLOBAL)
  function(ferrule_find_nvidia_header variable header)
    find_path(${variable} ${header} REQUIRED
      PATH_SUFFIXES nvidia/cu13/include nvidia/cudnn/include PATHS /usr/local/cuda/include)
    target_include_directories(NVIDIA::Headers INTERFACE ${${variable}})
  endfunction()
  ferrule_find_nvidia_header(CUDNN_INCLUDE_DIR cudnn_graph.h)
  ferrule_find_nvidia_header(CUDA_INCLUDE_DIR cublasLt.h)
  # Those include these, which are in wheels that PyTorch does not bring.
  ferrule_find_nvidia_header(CUDA_CRT_INCLUDE_DIR crt/host_defines.h)
  ferrule_find_nvidia_header(CUDA_CCCL_INCLUDE_DIR nv/target)
  target_link_libraries(ferrule_gpu PRIVATE NVIDIA::Headers)
  target_compile_definitions(ferrule_gpu PRIVATE FERRULE_CUDA)
else()
  file(GLOB cuda_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/devices/gpu/cuda/*.cpp)
  set_source_files_properties(${cuda_sources} PROPERTIES HEADER_FILE_ONLY ON)
endif()

# For a library that is installed in site-packages/<package>/lib. CUDA 13's wheels share a folder,
# and CUDA 12's have one each.
function(ferrule_search_nvidia_wheels target)
  if(FERRULE_CUDA AND SKBUILD)
    foreach(folder cu13 cublas cuda_nvrtc cudnn)
      set_property(TARGET ${target} APPEND PROPERTY
        INSTALL_RPATH $ORIGIN/../../nvidia/${folder}/lib)
    endforeach()
  endif()
endfunction()
