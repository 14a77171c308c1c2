#pragma once

#include <optional>

#include "base/system/cache_folder.hpp"
#include "runtime/device.hpp"

// What a config means for the model cache. No GPU's driver is loaded to find out.
namespace ferrule {

/// The CACHE_DIR of the first hardware, at or under the config's device, that has one.
std::optional<CacheFolder> find_cache_folder(const Config& config, const DeviceRegistry& devices);

/// All that an entry depends on but the model: the build, the CPU, and each device's arithmetic.
AnyMap cache_circumstances(const Config& config, DeviceRegistry& devices);

}  // namespace ferrule
