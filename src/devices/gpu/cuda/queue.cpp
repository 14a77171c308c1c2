#include "devices/gpu/cuda/queue.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/scope_exit.hpp"
#include "base/system/memory.hpp"

namespace ferrule::gpu::cuda {
namespace {

// The device takes one piece of an input while the host stages the next. A piece takes either of
// them tens of microseconds, which hides the call.
constexpr size_t kPieceBytes = 512 << 10;
// As many as a program keeps plans.
constexpr size_t kMostRecordings = 128;

/// Pinned memory, which the device reads and writes while the host and other streams go on.
class Staging {
 public:
  explicit Staging(CUcontext context) : context_(context) {}

  /// It lasts until `clear`.
  std::byte* take(size_t bytes) {
    bytes = round_up(static_cast<int64_t>(bytes), kCacheLine);
    if (used_ + bytes > size_) {
      // Large enough for all so far, so that the last block will do by itself next time.
      const size_t size = std::max(size_ + bytes, 2 * size_);
      blocks_.push_back(Pinned(ask("pin memory", api().cuMemAllocHost, size), {context_}));
      size_ = size;
      used_ = 0;
    }
    return static_cast<std::byte*>(blocks_.back().get()) + std::exchange(used_, used_ + bytes);
  }

  void clear() {
    if (blocks_.size() > 1) blocks_.erase(blocks_.begin(), blocks_.end() - 1);
    used_ = 0;
  }

 private:
  using Pinned = Owned<void*, &Api::cuMemFreeHost>;

  CUcontext context_;
  std::vector<Pinned> blocks_;
  // Of the last block.
  size_t size_ = 0;
  size_t used_ = 0;
};

/// Launches are held back until something has to follow them. A run of them that has come before,
/// with the same arguments, is captured as a graph, and from then on is one launch of that. So
/// shapes that never come again cost no capture, and what a library does on its first call is done
/// outside one.
class StreamQueue final : public Queue {
 public:
  StreamQueue(Context& context, bool is_profiled)
      : context_(context),
        stream_(context.handle()),
        staging_(context.handle()),
        is_profiled_(is_profiled) {}

  void upload(DevicePointer destination, std::span<const std::byte> source) override {
    if (source.empty()) return;
    const Current current(context_.handle());
    flush();
    std::byte* staged = staging_.take(source.size());
    for (size_t done = 0; done < source.size(); done += kPieceBytes) {
      const size_t bytes = std::min(kPieceBytes, source.size() - done);
      std::memcpy(staged + done, source.data() + done, bytes);
      check(api().cuMemcpyHtoDAsync(as_address(destination + done), staged + done, bytes,
                                    stream_.handle()),
            "take an input");
    }
  }

  void download(std::span<std::byte> destination, DevicePointer source) override {
    if (destination.empty()) return;
    const Current current(context_.handle());
    flush();
    std::byte* staged = staging_.take(destination.size());
    check(api().cuMemcpyDtoHAsync(staged, as_address(source), destination.size(), stream_.handle()),
          "give a result");
    arrivals_.push_back({destination, staged});
  }

  void copy(DevicePointer destination, DevicePointer source, size_t bytes) override {
    const Current current(context_.handle());
    flush();
    // That is where the caller's tensors were made ready.
    if (!std::exchange(follows_default_stream_, true)) stream_.follow_default_stream();
    check(api().cuMemcpyDtoDAsync(as_address(destination), as_address(source), bytes,
                                  stream_.handle()),
          "copy a tensor");
  }

  void launch(const Launch& launch, std::span<const DevicePointer> pointers) override {
    if (held_count_ == held_.size()) held_.emplace_back();
    held_[held_count_].launch = launch;
    held_[held_count_++].pointers.assign(pointers.begin(), pointers.end());
  }

  std::vector<Timing> finish() override {
    const Current current(context_.handle());
    const ScopeExit start_afresh([&] {
      arrivals_.clear();
      marks_.clear();
      staging_.clear();
      follows_default_stream_ = false;
    });
    try {
      flush();
    } catch (...) {
      stream_.wait();
      throw;
    }
    stream_.wait();
    for (const auto& [destination, staged] : arrivals_) {
      std::memcpy(destination.data(), staged, destination.size());
    }
    std::vector<Timing> timings;
    timings.reserve(marks_.size());
    for (const auto& [start, end] : marks_) {
      timings.push_back(
          {first_launch_ + time_between(marks_.front().first, start), time_between(start, end)});
    }
    return timings;
  }

 private:
  struct Held {
    Launch launch;
    std::vector<DevicePointer> pointers;

    bool operator==(const Held&) const = default;
  };
  struct Recording {
    std::vector<Held> launches;
    Replay replay = nullptr;
    /// Another thread can spoil a capture, but one that fails every time is not worth its cost.
    int captures_left = 3;
  };
  struct Arrival {
    std::span<std::byte> destination;
    const std::byte* staged;
  };

  void flush() {
    const std::span<const Held> launches(held_.data(), std::exchange(held_count_, 0));
    if (launches.empty()) return;
    Recording* known = is_profiled_ ? nullptr : recall(launches);
    if (known == nullptr || !known->replay) {
      const std::lock_guard lock(context_.issuing());
      if (known == nullptr || known->captures_left == 0) return issue(launches);
      --known->captures_left;
      known->replay = stream_.capture([&] { issue(launches); });
      if (!known->replay) return issue(launches);
    }
    stream_.replay(known->replay);
  }

  /// Null the first time.
  Recording* recall(std::span<const Held> launches) {
    const auto found = std::ranges::find_if(recordings_, [&](const Recording& recording) {
      return std::ranges::equal(recording.launches, launches);
    });
    if (found != recordings_.end()) {
      recordings_.splice(recordings_.begin(), recordings_, found);
      return &recordings_.front();
    }
    if (recordings_.size() == kMostRecordings) recordings_.pop_back();
    recordings_.push_front({{launches.begin(), launches.end()}});
    return nullptr;
  }

  void issue(std::span<const Held> launches) {
    if (marks_.empty()) first_launch_ = std::chrono::steady_clock::now();
    for (const auto& [launch, pointers] : launches) {
      Event start = is_profiled_ ? stream_.mark() : nullptr;
      static_cast<const Command&>(*launch.kernel).issue(stream_.handle(), launch, pointers);
      if (is_profiled_) marks_.emplace_back(std::move(start), stream_.mark());
    }
  }

  Context& context_;
  Stream stream_;
  Staging staging_;
  bool is_profiled_;
  std::vector<Held> held_;  // those past the count are kept for their memory
  size_t held_count_ = 0;
  std::list<Recording> recordings_;  // the last used first

  // Since the last `finish`.
  std::vector<Arrival> arrivals_;
  std::vector<std::pair<Event, Event>> marks_;
  std::chrono::steady_clock::time_point first_launch_;
  bool follows_default_stream_ = false;
};

}  // namespace

std::unique_ptr<Queue> make_queue(Context& context, bool is_profiled) {
  return std::make_unique<StreamQueue>(context, is_profiled);
}

}  // namespace ferrule::gpu::cuda
