#pragma once

#include <mutex>
#include <vector>

#include "devices/gpu/driver.hpp"
#include "devices/gpu/opencl/api.hpp"

namespace ferrule::gpu::opencl {

/// A device in use, and its memory. OpenCL 1.2 has buffers but no addresses, so a DevicePointer is
/// made up: the number of a buffer in its high bits, and an offset in the low ones.
class Context : public std::enable_shared_from_this<Context> {
 public:
  struct Place {
    cl_mem buffer;
    int64_t offset;
  };

  explicit Context(cl_device_id device);

  cl_context handle() const { return context_.get(); }
  OwnedQueue create_queue(bool is_profiled) const;

  std::shared_ptr<std::byte> allocate(size_t bytes);
  std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes);
  Place locate(DevicePointer pointer) const;

 private:
  struct Allocation {
    OwnedBuffer buffer;
    size_t bytes = 0;
  };

  void release(size_t number);

  cl_device_id device_;
  size_t largest_buffer_;
  size_t memory_bytes_;
  OwnedContext context_;
  OwnedQueue uploads_;

  mutable std::mutex mutex_;
  std::vector<Allocation> allocations_;  // by number; 0 is the null pointer's
  std::vector<size_t> free_numbers_;
  size_t bytes_in_use_ = 0;
};

}  // namespace ferrule::gpu::opencl
