#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "ferrule/interruption.hpp"

// Where long work looks whether it should stop. What stops it belongs to its thread, so that no
// kernel or pass has to be handed anything.
namespace ferrule {

struct Stops {
  const std::atomic<bool>* flag = nullptr;
  Interruption* interruption = nullptr;

  static Stops& of_this_thread() {
    thread_local Stops stops;
    return stops;
  }
};

/// Gives the thread other stops during its lifetime.
class StopScope {
 public:
  explicit StopScope(Stops stops) { own_ = stops; }
  /// The thread keeps its `Interruption`.
  explicit StopScope(const std::atomic<bool>& flag) { own_.flag = &flag; }
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope() { own_ = outer_; }

 private:
  Stops& own_ = Stops::of_this_thread();
  Stops outer_ = own_;
};

/// For work that others need too, or that would be left half done.
inline constexpr Stops kUnstoppable;

/// It takes a few nanoseconds as a rule, but may call the user's code, which may wait for a lock.
bool is_interrupted();

inline void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted();
}

/// For a loop whose turns may be too short to look at each.
class Checkpoints {
 public:
  /// `work` is roughly the bytes or the operations of the next turn.
  void before(int64_t work) {
    constexpr int64_t between_looks = 1 << 18;  // 10 us or more
    work_ += work;
    if (work_ < between_looks) return;
    work_ = 0;
    throw_if_interrupted();
  }

 private:
  int64_t work_ = 0;
};

/// Cancelling only sets a flag, so a thread that waits looks this often.
inline constexpr std::chrono::milliseconds kLookInterval{10};

/// False if the thread is interrupted first. Either way it returns with the lock held.
bool wait_unless_interrupted(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                             const auto& is_done) {
  while (!changed.wait_for(lock, kLookInterval, is_done)) {
    lock.unlock();
    const bool stops = is_interrupted();
    lock.lock();
    if (stops) return is_done();
  }
  return true;
}

}  // namespace ferrule
