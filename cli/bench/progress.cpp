#include "bench/progress.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <string>

namespace ferrule::cli {
namespace {

constexpr int kBarWidth = 40;
// Rare enough not to disturb what is being measured.
constexpr std::chrono::milliseconds kRedrawInterval(250);

void draw(double fraction) {
  const std::string bar(static_cast<size_t>(fraction * kBarWidth), '#');
  std::fprintf(stderr, "\r[%-*s] %3.0f%%", kBarWidth, bar.c_str(), fraction * 100);
}

}  // namespace

std::jthread show_progress(std::function<double()> fraction_done) {
  if (isatty(STDERR_FILENO) == 0) return {};
  return std::jthread([fraction_done = std::move(fraction_done)](const std::stop_token& stop) {
    const auto is_stopped = [&] { return stop.stop_requested(); };
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any timer;
    do {
      draw(std::clamp(fraction_done(), 0.0, 1.0));
    } while (!timer.wait_for(lock, stop, kRedrawInterval, is_stopped));
    std::fputs("\r\x1b[K", stderr);
  });
}

}  // namespace ferrule::cli
