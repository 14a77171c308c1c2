find_package(OpenCL REQUIRED)
pkg_check_modules(clblast REQUIRED IMPORTED_TARGET clblast)

add_executable(gpu_kernel_benchmark kernels.cpp)
target_link_libraries(gpu_kernel_benchmark PRIVATE
  ferrule::ferrule fmt::fmt OpenCL::OpenCL PkgConfig::clblast)
