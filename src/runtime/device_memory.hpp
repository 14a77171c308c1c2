#pragma once

#include <functional>
#include <memory>

#include "ferrule/tensor.hpp"

namespace ferrule {

/// A device's own memory, where a caller may keep inputs and outputs in place of the host's.
struct DeviceMemory {
  MemoryLocation location;
  /// For a result that the caller will own. It is quick enough to call for each inference.
  std::function<std::shared_ptr<std::byte>(size_t bytes)> allocate;
};

}  // namespace ferrule
