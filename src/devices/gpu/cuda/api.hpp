#pragma once

#include <cuda.h>

#include <bit>
#include <memory>
#include <string_view>

#include "base/system/shared_library.hpp"
#include "devices/gpu/driver.hpp"

namespace ferrule::gpu::cuda {

/// The functions of NVIDIA's driver, all of which CUDA 12.0 has.
struct Api {
  SharedLibrary library{"libcuda.so.1"};

  FERRULE_FIND(cuInit);
  FERRULE_FIND(cuDriverGetVersion);
  FERRULE_FIND(cuGetErrorString);
  FERRULE_FIND(cuDeviceGetCount);
  FERRULE_FIND(cuDeviceGet);
  FERRULE_FIND(cuDeviceGetName);
  FERRULE_FIND(cuDeviceGetUuid);
  FERRULE_FIND(cuDeviceGetAttribute);
  FERRULE_FIND(cuDeviceTotalMem);
  FERRULE_FIND(cuDevicePrimaryCtxRetain);
  FERRULE_FIND(cuCtxPushCurrent);
  FERRULE_FIND(cuCtxPopCurrent);
  FERRULE_FIND(cuMemAlloc);
  FERRULE_FIND(cuMemFree);
  FERRULE_FIND(cuMemAllocHost);
  FERRULE_FIND(cuMemFreeHost);
  FERRULE_FIND(cuMemPoolCreate);
  FERRULE_FIND(cuMemPoolSetAttribute);
  FERRULE_FIND(cuMemAllocFromPoolAsync);
  FERRULE_FIND(cuMemFreeAsync);
  FERRULE_FIND(cuMemcpyHtoDAsync);
  FERRULE_FIND(cuMemcpyDtoHAsync);
  FERRULE_FIND(cuMemcpyDtoDAsync);
  FERRULE_FIND(cuMemsetD8Async);
  FERRULE_FIND(cuModuleLoadData);
  FERRULE_FIND(cuModuleGetFunction);
  FERRULE_FIND(cuModuleUnload);
  FERRULE_FIND(cuLaunchKernel);
  FERRULE_FIND(cuStreamCreate);
  FERRULE_FIND(cuStreamDestroy);
  FERRULE_FIND(cuStreamSynchronize);
  FERRULE_FIND(cuStreamWaitEvent);
  FERRULE_FIND(cuStreamBeginCapture);
  FERRULE_FIND(cuStreamEndCapture);
  FERRULE_FIND(cuGraphInstantiateWithFlags);
  FERRULE_FIND(cuGraphDestroy);
  FERRULE_FIND(cuGraphLaunch);
  FERRULE_FIND(cuGraphExecDestroy);
  FERRULE_FIND(cuEventCreate);
  FERRULE_FIND(cuEventRecord);
  FERRULE_FIND(cuEventDestroy);
  /// The second version, which the header names, has the same type but came only with CUDA 12.8.
  decltype(::cuEventElapsedTime)* elapsed_time =
      library.find<decltype(::cuEventElapsedTime)>("cuEventElapsedTime");
};

/// Loads and starts it on the first call. Throws if that fails, or `is_inherited`.
const Api& api();
/// This process was forked from one that had started CUDA.
bool is_inherited();

/// Throws "the GPU could not <action>: <reason>" for any status but success.
void check(CUresult status, std::string_view action);
/// Calls a function whose first parameter receives its result.
template <class T, class... Parameters>
T ask(std::string_view action, CUresult (*function)(T*, Parameters...),
      std::type_identity_t<Parameters>... arguments) {
  T answer{};
  check(function(&answer, arguments...), action);
  return answer;
}

/// Opens lib<name>.so of CUDA 13 or else 12, but none that is newer than the driver.
SharedLibrary open_toolkit_library(std::string_view name);

inline CUdeviceptr as_address(const void* pointer) { return std::bit_cast<CUdeviceptr>(pointer); }

/// Makes a context the thread's, and then gives back the one that the application had there.
class Current {
 public:
  /// A failure shows in the next call. So nothing is thrown at exit, when CUDA may have shut down.
  explicit Current(CUcontext context)
      : cu_(api()), is_pushed_(cu_.cuCtxPushCurrent(context) == CUDA_SUCCESS) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    CUcontext popped = nullptr;
    if (is_pushed_) cu_.cuCtxPopCurrent(&popped);
  }

 private:
  const Api& cu_;
  bool is_pushed_;
};

template <auto kRelease>
struct Releaser {
  CUcontext context = nullptr;

  void operator()(auto* object) const {
    if (is_inherited()) return;
    const Current current(context);
    (api().*kRelease)(object);
  }
};
template <class Pointer, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Releaser<kRelease>>;

}  // namespace ferrule::gpu::cuda
