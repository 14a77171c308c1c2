#include "devices/gpu/kernel_cache.hpp"

namespace ferrule::gpu {

std::shared_ptr<const Kernel> KernelCache::get(const std::string& source) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Kernel>& kernel = kernels_[source];
  if (!kernel) kernel = driver_->compile(source);
  return kernel;
}

}  // namespace ferrule::gpu
