#pragma once

#include "runtime/device.hpp"

namespace ferrule::batch {

/// BATCH, which runs several requests as one on the device that it names.
std::unique_ptr<Device> make_device(DeviceRegistry& registry);

/// The same devices, but under THROUGHPUT they batch unasked, by their OPTIMAL_BATCH_SIZE.
DeviceRegistry::Devices with_implicit_batching(DeviceRegistry::Devices devices);

}  // namespace ferrule::batch
