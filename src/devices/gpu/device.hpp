#pragma once

#include "runtime/device.hpp"

namespace ferrule::gpu {

/// One for each GPU, discrete ones first. If there is none, it throws and says what is missing.
std::vector<std::unique_ptr<Device>> make_devices();

/// False if the system has no file through which a driver could reach a GPU. It loads nothing.
bool may_be_present();

}  // namespace ferrule::gpu
