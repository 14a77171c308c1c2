#pragma once

#include "devices/hetero/dataflow.hpp"

namespace ferrule::hetero {

/// Work in parts that run one after another, each on one device.
struct Partition {
  std::vector<size_t> part_of;    // by work
  std::vector<size_t> device_of;  // by part
};

/// `devices` has the number of a device for each work. With two devices the parts are as few as can
/// be. With more, that problem is NP-hard, and they are few.
Partition partition(const Dataflow& flow, std::span<const size_t> devices);

}  // namespace ferrule::hetero
