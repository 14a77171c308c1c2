#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/device_memory.hpp"

// All that the GPU layer needs of OpenCL or CUDA. Every failure is an `Error`.
namespace ferrule::gpu {

class Library;

/// An address in a device's memory. The host can add to it, but not follow it.
using DevicePointer = std::byte*;

/// What a device says of itself.
struct Limits {
  std::string name;
  /// Tells apart the devices and driver versions that cannot share compiled kernels.
  std::string compiler;
  /// The same in each driver that sees the card, or else empty.
  std::string uuid;
  bool is_integrated = false;
  bool has_f16 = false;
  int64_t compute_units = 0;
  /// The most threads in a group, and how many run in step.
  int64_t group_threads = 0;
  int64_t warp_threads = 0;
  /// For one group.
  int64_t local_bytes = 0;
  int64_t cache_bytes = 0;
  int64_t memory_bytes = 0;
};

using Extent = std::array<int64_t, 3>;

/// A compiled source. Its entry point is `run`, whose parameters are pointers and then 32-bit
/// words.
class Kernel {
 public:
  virtual ~Kernel() = default;
  /// For `Driver::load`. A library's routine has none.
  virtual std::vector<std::byte> binary() const = 0;
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  Extent groups;
  Extent threads;  // in a group
  std::vector<uint32_t> words;

  bool operator==(const Launch&) const = default;
};

/// Does commands in order, and returns before they are done. It is used by one thread at a time.
class Queue {
 public:
  struct Timing {
    std::chrono::steady_clock::time_point start;
    std::chrono::nanoseconds duration;
  };

  virtual ~Queue() = default;
  /// The host's memory is in use until `finish`.
  virtual void upload(DevicePointer destination, std::span<const std::byte> source) = 0;
  virtual void download(std::span<std::byte> destination, DevicePointer source) = 0;
  /// To or from a caller's tensor, for a driver that has `shared_memory`.
  virtual void copy(DevicePointer destination, DevicePointer source, size_t bytes) = 0;
  virtual void launch(const Launch& launch, std::span<const DevicePointer> pointers) = 0;
  /// Waits for all commands. A profiled queue tells when each launch since the last time ran.
  virtual std::vector<Timing> finish() = 0;
};

/// One device. It is used from many threads, and what it makes may outlive it.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual const Limits& limits() const = 0;

  /// Aligned for any vector. No size is too small, not even 0.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
  /// The copy is complete on return.
  virtual std::shared_ptr<std::byte> upload(std::span<const std::byte> bytes) = 0;
  virtual std::unique_ptr<Queue> create_queue(bool is_profiled) = 0;

  /// `source` is in the dialect that dialect.hpp describes; the driver adds its own definitions.
  virtual std::shared_ptr<const Kernel> compile(std::string_view source) = 0;
  virtual std::shared_ptr<const Kernel> load(std::span<const std::byte> binary) = 0;

  /// These two are null if the driver has none.
  virtual std::shared_ptr<Library> open_library() { return nullptr; }
  virtual std::shared_ptr<const DeviceMemory> shared_memory() { return nullptr; }
};

}  // namespace ferrule::gpu
