#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "base/system/memory.hpp"
#include "runtime/plan.hpp"
#include "runtime/program.hpp"

namespace ferrule {

/// Memory that only grows, and keeps nothing when it does.
class Block {
 public:
  std::byte* at_least(size_t bytes, const auto& allocate) {
    if (bytes > size_ || !memory_) {
      // With room to spare, so that inputs that creep up in size do not each take new memory.
      const size_t size = memory_ ? bytes + bytes / 2 : bytes;
      memory_.reset();
      size_ = 0;
      memory_ = allocate(size);
      size_ = size;
    }
    return memory_.get();
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

/// What one stream has to itself: the memory of a plan's buffers, and the means to run its steps.
class alignas(kCacheLine) Workspace {
 public:
  virtual ~Workspace() = default;

  /// Runs the `index`th segment of a call. Once the last one has run, the outputs are complete.
  /// Whenever it returns or throws, the device is done with the caller's memory.
  virtual void run(const Segment& segment, size_t index, const Call& call, Team& team) = 0;
  /// One of the probes of the segment that has just run, on the host.
  virtual Tensor probe(const Operand& operand) = 0;

 protected:
  /// Finds the segment's buffers. `allocate` is for its arena, and `place` gives the address of an
  /// input or an output.
  void bind(const Segment& segment, size_t index, const auto& allocate, const auto& place) {
    if (index == 0) buffers_.clear();
    if (index == arenas_.size()) arenas_.emplace_back();
    std::byte* arena = arenas_[index].at_least(segment.arena_bytes, allocate);
    for (const Buffer& buffer : segment.buffers) {
      buffers_.push_back(buffer.kind == Buffer::Kind::arena      ? arena + buffer.position
                         : buffer.kind == Buffer::Kind::constant ? buffer.constant
                         : buffer.kind == Buffer::Kind::alias    ? buffers_[buffer.position]
                                                                 : place(buffer));
    }
  }

  std::byte* address_of(const Operand& operand) const {
    return buffers_[operand.address.buffer] + operand.address.byte_offset;
  }

  std::vector<std::byte*> buffers_;

 private:
  std::vector<Block> arenas_;  // by segment
};

ProfilingInfo profile_of(const Step& step, std::chrono::steady_clock::time_point start,
                         std::chrono::nanoseconds time, int stream);

/// For steps that compute on the calling thread and its team, in the caller's own tensors.
std::unique_ptr<Workspace> make_host_workspace(bool is_profiled);
/// For a step in such a workspace, whose first operand is the unbound output of a growing cache.
void grow_first_operand(const Frame& frame, const KvCache& cache, int64_t length, bool keeps_past);

}  // namespace ferrule
