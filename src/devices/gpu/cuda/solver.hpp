#pragma once

#include "devices/gpu/cuda/stream.hpp"
#include "devices/gpu/library.hpp"

namespace ferrule::gpu::cuda {

/// Twice what NVIDIA recommends for cuBLASLt on Hopper. It comes out of a plan's arena.
inline constexpr int64_t kMostScratchBytes = 64 << 20;

/// A `Command` of one of NVIDIA's libraries, whose last pointer is to scratch memory.
class LibraryCommand : public Command {
 public:
  std::vector<std::byte> binary() const final { return {}; }

 protected:
  /// They want it aligned more strictly than an arena's buffers are.
  static constexpr int64_t kScratchAlignment = 256;
  static int64_t with_slack(int64_t scratch_bytes) { return scratch_bytes + kScratchAlignment; }
  static void* scratch_among(std::span<const DevicePointer> pointers) {
    return pointers.back() + (-as_address(pointers.back()) % kScratchAlignment);
  }
};

/// One of NVIDIA's libraries, on one card. It is made and used as a `Command` is issued.
class Solver {
 public:
  virtual ~Solver() = default;
  /// Its name and version.
  virtual std::string describe() const = 0;
  /// Up to `count` routines, the likely fastest first. To throw is to propose none.
  virtual std::vector<Routine> propose(const Problem& problem, size_t count) = 0;
};

/// For products. Both throw if the library is missing.
std::unique_ptr<Solver> open_cublas();
/// For convolutions and attention.
std::unique_ptr<Solver> open_cudnn();

}  // namespace ferrule::gpu::cuda
