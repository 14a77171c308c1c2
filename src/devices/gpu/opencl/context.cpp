#include "devices/gpu/opencl/context.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu::opencl {
namespace {

// Leaves room for buffers of 512 GiB, and for millions of them.
constexpr int kOffsetBits = 40;

// Rounded up, so that a memory error never understates the need.
size_t mebibytes(size_t bytes) { return bytes / (1 << 20) + (bytes % (1 << 20) != 0 ? 1 : 0); }

OwnedContext create_context(cl_device_id device) {
  const auto platform = fact<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, std::bit_cast<cl_context_properties>(platform), 0};
  return OwnedContext(
      create("start", api().clCreateContext, properties.data(), 1, &device, nullptr, nullptr));
}

}  // namespace

Context::Context(cl_device_id device)
    : device_(device),
      largest_buffer_(fact<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
      memory_bytes_(fact<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
      context_(create_context(device)),
      uploads_(create_queue(false)),
      allocations_(1) {}

OwnedQueue Context::create_queue(bool is_profiled) const {
  return OwnedQueue(create("create a queue", api().clCreateCommandQueue, handle(), device_,
                           is_profiled ? CL_QUEUE_PROFILING_ENABLE : 0));
}

std::shared_ptr<std::byte> Context::allocate(size_t bytes) {
  const Api& cl = api();
  if (bytes > largest_buffer_) {
    throw DeviceFailure(fmt::format(
        "the GPU is out of memory: a buffer of {} MiB is needed, and its largest has {} MiB",
        mebibytes(bytes), largest_buffer_ >> 20));
  }
  bytes = std::max<size_t>(bytes, 1);

  std::unique_lock lock(mutex_);
  // Drivers promise more than they have, and then fail in a later command or start to page.
  if (bytes_in_use_ + bytes > memory_bytes_) {
    throw DeviceFailure(
        fmt::format("the GPU is out of memory: {} MiB are needed, and {} of its {} MiB are in use",
                    mebibytes(bytes), mebibytes(bytes_in_use_), memory_bytes_ >> 20));
  }
  OwnedBuffer buffer(
      create("allocate memory", cl.clCreateBuffer, handle(), CL_MEM_READ_WRITE, bytes, nullptr));
  if (free_numbers_.empty()) {
    free_numbers_.push_back(allocations_.size());
    allocations_.emplace_back();
  }
  const size_t number = free_numbers_.back();
  free_numbers_.pop_back();
  allocations_[number] = {std::move(buffer), bytes};
  bytes_in_use_ += bytes;
  lock.unlock();

  return {std::bit_cast<DevicePointer>(number << kOffsetBits),
          [self = shared_from_this(), number](DevicePointer) { self->release(number); }};
}

void Context::release(size_t number) {
  if (is_inherited()) return;  // the lock may be held
  Allocation released;         // outside the lock, since a driver may wait for its device
  const std::lock_guard lock(mutex_);
  std::swap(released, allocations_[number]);
  bytes_in_use_ -= released.bytes;
  free_numbers_.push_back(number);
}

std::shared_ptr<std::byte> Context::upload(std::span<const std::byte> bytes) {
  std::shared_ptr<std::byte> memory = allocate(bytes.size());
  if (bytes.empty()) return memory;
  check(api().clEnqueueWriteBuffer(uploads_.get(), locate(memory.get()).buffer, CL_TRUE, 0,
                                   bytes.size(), bytes.data(), 0, nullptr, nullptr),
        "take a constant");
  // A blocking write is done with its source, but other queues may not see the result yet.
  check(api().clFinish(uploads_.get()), "take a constant");
  return memory;
}

Context::Place Context::locate(DevicePointer pointer) const {
  // The nearest buffer, since a view's origin may lie before its memory.
  const auto address = std::bit_cast<int64_t>(pointer);
  const int64_t number = (address + (int64_t{1} << (kOffsetBits - 1))) >> kOffsetBits;
  const std::lock_guard lock(mutex_);
  require(number >= 0 && number < std::ssize(allocations_), "an address is not on the GPU");
  return {allocations_[number].buffer.get(), address - (number << kOffsetBits)};
}

}  // namespace ferrule::gpu::opencl
