#pragma once

#include "devices/gpu/planners.hpp"
#include "runtime/planned_program.hpp"

namespace ferrule::gpu {

/// Runs plans on the driver's device.
Backend make_backend(const std::shared_ptr<Driver>& driver, const Target& target);

}  // namespace ferrule::gpu
