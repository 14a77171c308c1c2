#pragma once

#include "devices/gpu/driver.hpp"

namespace ferrule::gpu {

using Drivers = std::vector<std::shared_ptr<Driver>>;

/// One for each GPU, discrete ones first. If there is none, it throws and says what is missing.
/// With `all_kinds`, OpenCL's other devices follow them.
Drivers find_drivers(bool all_kinds);
/// Adds those whose cards are not among the drivers yet.
void add_new_cards(Drivers& drivers, const Drivers& others);

/// What FERRULE_OPENCL_DEVICES says.
bool lists_all_kinds();

}  // namespace ferrule::gpu
