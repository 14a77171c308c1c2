#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace ferrule::python {

/// Lets threads sleep until something has happened: read `count`, look, then `wait_past` it.
/// Unlike a condition variable, it has no lock that a fork could leave held.
class EventCount {
 public:
  uint32_t count() const { return word_; }

  void notify() {
    if ((word_.fetch_add(kOneEvent) & kHasSleepers) == 0) return;
    word_ &= ~kHasSleepers;
    futex(FUTEX_WAKE_PRIVATE, INT_MAX, nullptr);
  }

  /// A signal also ends the wait.
  void wait_past(uint32_t seen, std::chrono::nanoseconds timeout = std::chrono::hours(24)) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(timeout);
    const timespec limit{.tv_sec = seconds.count(), .tv_nsec = (timeout - seconds).count()};
    word_ |= kHasSleepers;
    futex(FUTEX_WAIT_PRIVATE, seen | kHasSleepers, &limit);
  }

 private:
  static constexpr uint32_t kHasSleepers = 1;
  static constexpr uint32_t kOneEvent = 2;

  void futex(int operation, uint32_t value, const timespec* limit) {
    syscall(SYS_futex, &word_, operation, value, limit);
  }

  std::atomic<uint32_t> word_;
};

}  // namespace ferrule::python
