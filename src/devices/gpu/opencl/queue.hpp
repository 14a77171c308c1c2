#pragma once

#include "devices/gpu/opencl/context.hpp"

namespace ferrule::gpu::opencl {

std::unique_ptr<Queue> make_queue(std::shared_ptr<const Context> context, bool is_profiled);

}  // namespace ferrule::gpu::opencl
