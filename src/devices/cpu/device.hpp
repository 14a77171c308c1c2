#pragma once

#include "runtime/device.hpp"

namespace ferrule::cpu {

std::unique_ptr<Device> make_device();

}  // namespace ferrule::cpu
