#pragma once

#include "devices/gpu/cuda/api.hpp"

// An architecture is a compute capability without its point, as in sm_90.
namespace ferrule::gpu::cuda {

/// All that decides a cubin, besides its source. Throws if NVRTC is missing, or does not know the
/// architecture.
std::string describe_compiler(int architecture);
/// Of a source in the shared dialect.
std::vector<std::byte> compile_cubin(std::string_view source, int architecture);

std::shared_ptr<const Kernel> load_cubin(CUcontext context, std::vector<std::byte> cubin);

}  // namespace ferrule::gpu::cuda
