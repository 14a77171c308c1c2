#pragma once

#include "devices/gpu/planners.hpp"

namespace ferrule::testing {

/// A real GPU if there is one, and otherwise any OpenCL device, such as PoCL. Throws if there is
/// none.
const std::shared_ptr<gpu::Driver>& test_driver();

/// For that driver, with the limits of a modest GPU where its own are wider, and no library.
gpu::Target test_target();

/// How many distinct kernels those targets have compiled.
size_t kernels_compiled();

}  // namespace ferrule::testing
