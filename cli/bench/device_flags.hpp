#pragma once

#include "bench/options.hpp"
#include "ferrule/core.hpp"

namespace ferrule::cli {

/// By -api, or else unless the hint is latency.
bool is_async(const BenchOptions& options);

/// The config that the flags ask for. The default hint goes to `core`, where all else outranks it.
AnyMap configure_device(Core& core, const BenchOptions& options);

}  // namespace ferrule::cli
