#pragma once

#include "devices/gpu/cuda/context.hpp"

namespace ferrule::gpu::cuda {

std::unique_ptr<Queue> make_queue(Context& context, bool is_profiled);

}  // namespace ferrule::gpu::cuda
