#pragma once

#include "devices/gpu/driver.hpp"

namespace ferrule::gpu::cuda {

/// The cards that kernels can be compiled for, in CUDA's order. If there is none, it throws and
/// says what is missing: the driver, NVRTC or the hardware.
std::vector<std::shared_ptr<Driver>> find_devices();

}  // namespace ferrule::gpu::cuda
