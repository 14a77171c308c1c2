#include "devices/gpu/opencl/api.hpp"

#include <atomic>

#include "base/device_failure.hpp"
#include "base/error.hpp"
#include "base/threading.hpp"

namespace ferrule::gpu::opencl {
namespace {

constexpr int kNotLoaded = -1;
std::atomic<int> forks_when_loaded = kNotLoaded;

Api load() {
  try {
    const Api loaded;
    forks_when_loaded = forks_so_far();
    return loaded;
  } catch (const Error& error) {
    fail("the OpenCL loader is missing ({}); on Debian it is the package ocl-icd-libopencl1",
         error.what());
  }
}

std::string_view meaning_of(cl_int status) {
  switch (status) {
    case CL_DEVICE_NOT_AVAILABLE: return "the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return "its driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return "it is out of memory";
    case CL_OUT_OF_RESOURCES: return "it is out of memory or of another resource";
    case CL_OUT_OF_HOST_MEMORY: return "the host is out of memory";
    case CL_INVALID_WORK_GROUP_SIZE:
    case CL_INVALID_WORK_ITEM_SIZE: return "the group has too many threads";
    default: return "its driver refused";
  }
}

}  // namespace

bool is_inherited() {
  const int forks = forks_when_loaded.load(std::memory_order_relaxed);
  return forks != kNotLoaded && forks != forks_so_far();
}

const Api& api() {
  if (is_inherited()) {
    throw DeviceFailure(
        "OpenCL does not work in the child of a fork once the parent has used it; fork before "
        "listing devices or using the GPU, or spawn the process");
  }
  static const Api loaded = load();
  return loaded;
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  throw DeviceFailure(fmt::format("the GPU could not {}: {} (OpenCL error {})", action,
                                  meaning_of(status), status));
}

}  // namespace ferrule::gpu::opencl
