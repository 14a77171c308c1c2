#include "devices/gpu/opencl/api.hpp"

#include "base/error.hpp"
#include "devices/gpu/fork_watch.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::opencl {
namespace {

constinit ForkWatch fork_watch("OpenCL");

Api load() {
  try {
    const Api loaded;
    fork_watch.note_start();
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

bool is_inherited() { return fork_watch.is_inherited(); }

const Api& api() {
  fork_watch.throw_if_inherited();
  static const Api loaded = load();
  return loaded;
}

void check(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  throw DeviceFailure(fmt::format("the GPU could not {}: {} (OpenCL error {})", action,
                                  meaning_of(status), status));
}

}  // namespace ferrule::gpu::opencl
