#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

#include "bench/latencies.hpp"
#include "bench/workload.hpp"
#include "ferrule/compiled_model.hpp"

namespace ferrule::cli {

using Seconds = std::chrono::duration<double>;
/// The steps of one or more inferences.
using Profile = std::vector<ProfilingInfo>;

struct Method {
  bool is_async;
  /// One, unless asynchronous.
  int64_t requests;
  /// If not, the next inputs are copied in before every inference.
  bool inference_only;
};

/// A run ends when it has reached both the duration and the iterations.
struct Limits {
  Seconds duration{};
  /// Shared equally among the requests, rounding up. Each runs at least once.
  int64_t iterations = 0;
  /// Inferences are traced until they have this many steps. It takes PERF_COUNT.
  int64_t traced_steps = 0;
};

struct Measurement {
  Milliseconds duration{};
  /// The sum of the inferences' batch sizes.
  int64_t frames = 0;
  /// The sum of the requests' own rates. It leaves out the end of the run, when some have stopped
  /// and others have not, which is much of a short run of a slow model.
  double steady_frames_per_second = 0;
  Latencies latencies;
  std::vector<Latencies> latencies_by_shape;
  Profile trace;

  double frames_per_second() const {
    return static_cast<double>(frames) / Seconds(duration).count();
  }
};

/// Keeps a compiled model busy, and times it.
class Benchmark {
 public:
  /// The workload must outlive it.
  Benchmark(const CompiledModel& model, const Workload& workload, const Method& method);
  ~Benchmark();

  /// Runs every request on every shape that it will meet, and returns the very first latency.
  Milliseconds warm_up();
  Measurement run(const Limits& limits);
  /// How far `run` has come, from 0 to 1. Callable from another thread.
  double fraction_done(const Limits& limits, Seconds elapsed) const;
  /// Each request's last inference. It takes PERF_COUNT.
  std::vector<Profile> last_profiles() const;

 private:
  class Lane;
  void run_async();

  const Workload& workload_;
  Method method_;
  std::atomic<bool> has_failed_ = false;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace ferrule::cli
