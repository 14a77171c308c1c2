#pragma once

#include <memory>

#include "ferrule/core.hpp"
#include "ferrule/error.hpp"
#include "ferrule/interruption.hpp"

namespace ferrule::fuzz {

/// The one that all runs share.
Core& core();
AnyMap one_thread();
/// A Loop or the wait for a batch may rightly go on for ever, but has to stop when it is told to.
inline Interruption impatience() {
  return Interruption([] { return true; });
}

/// A `ferrule::Error` is a right answer to bad input. Any other exception ends the program, which
/// makes it a finding.
void allowing_errors(auto&& action) {
  try {
    action();
  } catch (const Error&) {        // NOLINT(bugprone-empty-catch)
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Runs it on made-up inputs of two sizes, and reads every element of the results.
void exercise(const CompiledModel& compiled);
/// Compiles it for one thread of the CPU first.
void exercise(const std::shared_ptr<const Model>& model);

}  // namespace ferrule::fuzz
