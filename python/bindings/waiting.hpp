#pragma once

#include <algorithm>
#include <chrono>

#include "bindings.hpp"
#include "event_count.hpp"
#include "gil.hpp"
#include "signals.hpp"

namespace ferrule::python {

/// Tries `is_done`, with the GIL, after each of the `events`, and sleeps without the GIL between
/// them. Returns false after `timeout`. A signal's handler may raise, as Ctrl-C's does.
bool wait_until(const auto& is_done, EventCount& events,
                std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) {
  // A signal that the kernel gives to another thread does not wake this one.
  constexpr std::chrono::nanoseconds kSignalCheckPeriod = std::chrono::milliseconds(100);
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    const uint32_t seen = events.count();
    if (is_done()) return true;
    if (PyErr_CheckSignals() < 0) throw nb::python_error();
    const auto remaining = timeout - (std::chrono::steady_clock::now() - start);
    if (remaining.count() <= 0) return false;
    refuse_within_interrupted_work();
    const GilRelease released;
    events.wait_past(seen, std::min(remaining, kSignalCheckPeriod));
  }
}

}  // namespace ferrule::python
