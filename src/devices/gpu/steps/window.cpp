#include "devices/gpu/kernel_builder.hpp"

namespace ferrule::gpu {

extern constexpr Techniques kWindowTechniques{};

}  // namespace ferrule::gpu
