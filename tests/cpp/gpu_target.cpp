#include "gpu_target.hpp"

#include <algorithm>
#include <map>

#include "devices/gpu/drivers.hpp"

namespace ferrule::testing {
namespace {

// Never destroyed, since the driver's library may be gone by then.
auto& compiled = *new std::map<std::string, std::shared_ptr<const gpu::Kernel>>();

}  // namespace

const std::shared_ptr<gpu::Driver>& test_driver() {
  static const auto& drivers = *new std::vector(gpu::find_drivers(true));
  return drivers.front();
}

gpu::Target test_target() {
  gpu::Limits limits = test_driver()->limits();
  limits.group_threads = std::min<int64_t>(limits.group_threads, 256);
  limits.local_bytes = std::min<int64_t>(limits.local_bytes, 32 << 10);
  return {limits, [](const std::string& source) {
            std::shared_ptr<const gpu::Kernel>& kernel = compiled[source];
            if (!kernel) kernel = test_driver()->compile(source);
            return kernel;
          }};
}

size_t kernels_compiled() { return compiled.size(); }

}  // namespace ferrule::testing
