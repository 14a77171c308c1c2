#pragma once

#include "runtime/device.hpp"

namespace ferrule {

/// Adds AUTO and MULTI. MULTI is AUTO under CUMULATIVE_THROUGHPUT, with a list.
void add_auto_and_multi(DeviceRegistry& registry);

}  // namespace ferrule
