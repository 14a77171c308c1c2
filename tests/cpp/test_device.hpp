#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ferrule/core.hpp"
#include "runtime/hint_heuristic.hpp"

namespace ferrule::testing {

/// How a test device behaves, and what it has done. It computes with the CPU's kernels, on one
/// thread for each stream.
struct TestDevice {
  // To be set before it is used.
  /// The least that a call takes. It sleeps, so any number of these devices run side by side.
  std::chrono::microseconds call_time{0};
  /// Unless NUM_STREAMS is given.
  int streams = 1;
  Forecast forecast{1e-3, 1e-3};
  int64_t memory_bytes = int64_t{1} << 32;
  /// Types of the model's nodes, such as "Relu". With any, it cannot run staged models either.
  std::set<std::string> lacks;
  /// Called at the start of each call. It may block, or throw.
  std::function<void()> on_call;

  // At any time.
  /// Compiling waits until this is false.
  std::atomic<bool> holds_compiling = false;
  std::atomic<bool> fails_to_compile = false;
  /// From this call on, counted from 0, each ends in a `DeviceFailure`, with its outputs spoilt.
  std::atomic<int64_t> fails_from_call = INT64_MAX;

  std::atomic<int64_t> compiles = 0;  // begun
  std::atomic<int64_t> live_programs = 0;
  std::atomic<int64_t> calls = 0;  // begun
};

/// Puts test devices in the place of a Core's "CPU" or "GPU", before it has used that kind. Several
/// GPUs are "GPU.0", "GPU.1" and so on.
std::vector<std::shared_ptr<TestDevice>> add_test_devices(const Core& core, const std::string& kind,
                                                          size_t count);

inline std::shared_ptr<TestDevice> add_test_device(const Core& core, const std::string& kind) {
  return add_test_devices(core, kind, 1).front();
}

}  // namespace ferrule::testing
