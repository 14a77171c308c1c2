#pragma once

#include <filesystem>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/system/cache_folder.hpp"
#include "devices/gpu/driver.hpp"

namespace ferrule::gpu {

/// Compiles each source once for a device, whichever model needs it. It is used from many threads.
class KernelCache {
 public:
  explicit KernelCache(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}

  /// If there is a `folder`, the kernel is looked for there and kept there. No trouble with the
  /// folder or its files is an error: the source is compiled again.
  std::shared_ptr<const Kernel> get(const std::string& source,
                                    const std::optional<CacheFolder>& folder);

 private:
  struct Entry {
    std::mutex mutex;  // its own, so that one model's compiling holds up no other
    std::shared_ptr<const Kernel> kernel;
    std::set<std::filesystem::path> folders;  // that have been given it
  };

  Entry& entry_for(const std::string& source);

  std::shared_ptr<Driver> driver_;
  std::mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace ferrule::gpu
