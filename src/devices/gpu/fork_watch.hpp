#pragma once

#include <fmt/format.h>

#include <atomic>

#include "base/system/threading.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule::gpu {

/// The child of a fork lacks a driver's threads, so any call to it could wait for ever.
class ForkWatch {
 public:
  constexpr explicit ForkWatch(const char* driver) : driver_(driver) {}

  void note_start() { forks_at_start_ = forks_so_far(); }
  /// This process was forked from one that had started the driver.
  bool is_inherited() const {
    const int forks = forks_at_start_.load(std::memory_order_relaxed);
    return forks != kNotStarted && forks != forks_so_far();
  }
  void throw_if_inherited() const {
    if (!is_inherited()) return;
    throw DeviceFailure(
        fmt::format("{} does not work in the child of a fork once the parent has used it; fork "
                    "before listing devices or using the GPU, or spawn the process",
                    driver_));
  }

 private:
  static constexpr int kNotStarted = -1;
  const char* driver_;
  std::atomic<int> forks_at_start_ = kNotStarted;
};

}  // namespace ferrule::gpu
