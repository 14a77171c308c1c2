#include "devices/gpu/cuda/context.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferrule::gpu::cuda {
namespace {

// What the pool may keep of the results that are gone. Many more would starve other frameworks.
constexpr cuuint64_t kPoolBytes = 256 << 20;

std::shared_ptr<std::byte> own(CUcontext context, CUdeviceptr address, auto release) {
  return {std::bit_cast<DevicePointer>(address), [=](DevicePointer) {
            if (is_inherited()) return;
            const Current current(context);
            release(address);
          }};
}

CUdeviceptr take(size_t bytes, auto function, auto... arguments) {
  CUdeviceptr address = 0;
  const CUresult status = function(&address, std::max<size_t>(bytes, 1), arguments...);
  if (status != CUDA_SUCCESS) check(status, fmt::format("allocate {} bytes", bytes));
  return address;
}

}  // namespace

Context::Context(CUdevice device, int number)
    : number_(number),
      handle_(ask("start", api().cuDevicePrimaryCtxRetain, device)),
      uploads_(handle_) {}

std::shared_ptr<std::byte> Context::allocate(size_t bytes) const {
  const Current current(handle_);
  return own(handle_, take(bytes, api().cuMemAlloc), api().cuMemFree);
}

std::shared_ptr<std::byte> Context::upload(std::span<const std::byte> bytes) const {
  std::shared_ptr<std::byte> memory = allocate(bytes.size());
  if (bytes.empty()) return memory;
  const Current current(handle_);
  check(api().cuMemcpyHtoDAsync(as_address(memory.get()), bytes.data(), bytes.size(),
                                uploads_.handle()),
        "take a constant");
  uploads_.wait();
  return memory;
}

std::shared_ptr<std::byte> Context::allocate_for_caller(size_t bytes) {
  const Api& cu = api();
  const Current current(handle_);
  const std::lock_guard lock(pool_mutex_);
  if (pool_ == nullptr) {
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;  // which here means "on the device"
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = number_;
    pool_ = ask("create a pool for results", cu.cuMemPoolCreate, &properties);
    cuuint64_t kept = kPoolBytes;
    check(cu.cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
          "create a pool for results");
  }
  return own(handle_, take(bytes, cu.cuMemAllocFromPoolAsync, pool_, CU_STREAM_LEGACY),
             [&cu](CUdeviceptr address) { cu.cuMemFreeAsync(address, CU_STREAM_LEGACY); });
}

}  // namespace ferrule::gpu::cuda
