#pragma once

#include <mutex>
#include <unordered_map>

#include "devices/gpu/driver.hpp"

namespace ferrule::gpu {

/// Compiles each source once for a device, whichever model needs it. It is used from many threads.
class KernelCache {
 public:
  explicit KernelCache(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}

  std::shared_ptr<const Kernel> get(const std::string& source);

 private:
  std::shared_ptr<Driver> driver_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Kernel>> kernels_;
};

}  // namespace ferrule::gpu
