#pragma once

#include <atomic>
#include <string_view>

#include "stable.hpp"

namespace ferrule::soak {

struct Counts {
  std::atomic<int64_t> started;
  // How they have ended.
  std::atomic<int64_t> answered;
  std::atomic<int64_t> cancelled;
  std::atomic<int64_t> refused;
  std::atomic<int64_t> dropped;

  std::atomic<int64_t> compiles;
};

/// Ends the process, where a debugger or a core dump shows every thread.
[[noreturn]] void report_fault(std::string_view subject, std::string_view fault);

/// Does one of the things that applications do, and returns when all its calls have ended.
void exercise(Stable& stable, Counts& counts, Dice& dice);

}  // namespace ferrule::soak
