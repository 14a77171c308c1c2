#pragma once

#include "runtime/device.hpp"

namespace ferrule::gpu {

/// One for each GPU, discrete ones first. If there is none, it throws and says what is missing.
std::vector<std::unique_ptr<Device>> make_devices();

}  // namespace ferrule::gpu
