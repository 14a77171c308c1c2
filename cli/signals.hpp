#pragma once

#include <array>
#include <atomic>
#include <csignal>

namespace ferrule::cli {

/// Ctrl-C and its like end the command at once. While this lives they wait, so that a file that is
/// being written is finished, and its draft is not left behind.
class DeferredSignals {
 public:
  DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i)
      handlers_[i] = std::signal(kSignals[i], [](int number) { pending = number; });
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (size_t i = 0; i < kSignals.size(); ++i) std::signal(kSignals[i], handlers_[i]);
    if (const int number = pending.exchange(0)) std::raise(number);
  }

 private:
  static constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};
  static inline std::atomic<int> pending;

  std::array<void (*)(int), kSignals.size()> handlers_{};
};

}  // namespace ferrule::cli
