#pragma once

#include "runtime/device.hpp"

namespace ferrule::hetero {

/// HETERO, which cuts a model into parts for the devices in its list.
std::unique_ptr<Device> make_device(DeviceRegistry& registry);

}  // namespace ferrule::hetero
