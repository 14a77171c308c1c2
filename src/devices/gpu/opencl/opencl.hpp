#pragma once

#include "devices/gpu/driver.hpp"

namespace ferrule::gpu::opencl {

/// The GPUs, and with `all_kinds` the other OpenCL devices after them. If there is none, it throws
/// and says what is missing: the loader, a driver or the hardware.
std::vector<std::shared_ptr<Driver>> find_devices(bool all_kinds);

}  // namespace ferrule::gpu::opencl
