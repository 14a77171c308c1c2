#include "bench/benchmark.hpp"

#include <algorithm>
#include <exception>

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

// Processors fetch cache lines in pairs.
constexpr size_t kFalseSharingBytes = 128;

/// One request's part of the limits.
struct Share {
  Clock::time_point deadline;
  int64_t iterations;
  int64_t traced_steps;
};

int64_t divide_up(int64_t total, int64_t parts) { return total / parts + (total % parts != 0); }

}  // namespace

/// One request and its tally. An inference can take less time than moving a cache line between
/// cores, so lanes write nothing in common, and each reads the clock once per inference.
class alignas(kFalseSharingBytes) Benchmark::Lane {
 public:
  Lane(const CompiledModel& model, const Workload& workload, size_t first_set, bool refills)
      : request(model.create_infer_request()),
        workload_(workload),
        set_(first_set % workload.sets.size()),
        refills_(refills) {
    fill();
  }

  void begin(const Share& share) {
    share_ = share;
    latencies_.assign(workload_.shape_groups.size(), {});
    trace_.clear();
    frames_ = 0;
    iterations_ = 0;
    last_time_ = Clock::now();
  }

  /// Counts the inference that has just ended. Returns whether to run another.
  bool advance() {
    const Clock::time_point now = Clock::now();
    const InputSet& set = workload_.sets[set_];
    latencies_[set.shape_group].add(now - last_time_);
    frames_ += set.batch;
    iterations_.store(iterations() + 1, std::memory_order_relaxed);
    last_time_ = now;

    if (trace_.size() < share_.traced_steps) trace();
    if (iterations() >= share_.iterations && now >= share_.deadline) return false;
    if (refills_) {
      set_ = (set_ + 1) % workload_.sets.size();
      fill();
    }
    return true;
  }

  void add_to(Measurement& measurement, Clock::time_point start) const {
    measurement.duration = std::max<Milliseconds>(measurement.duration, last_time_ - start);
    measurement.frames += frames_;
    measurement.steady_frames_per_second +=
        static_cast<double>(frames_) / Seconds(last_time_ - start).count();
    for (size_t group = 0; group < latencies_.size(); ++group) {
      measurement.latencies.merge(latencies_[group]);
      measurement.latencies_by_shape[group].merge(latencies_[group]);
    }
    measurement.trace.insert(measurement.trace.end(), trace_.begin(), trace_.end());
  }

  int64_t iterations() const { return iterations_.load(std::memory_order_relaxed); }

  InferRequest request;

 private:
  // Neither filling nor tracing counts towards the next latency.
  void fill() {
    const std::vector<Filling>& inputs = workload_.sets[set_].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& source = inputs[i].tensor;
      if (!request.get_input_tensor(i)) {  // an optional input starts out absent
        request.set_input_tensor(i, Tensor(source.get_element_type(), source.get_shape()));
      }
      source.copy_to(request.get_input_tensor(i));
    }
    last_time_ = Clock::now();
  }

  void trace() {
    const Profile steps = request.get_profiling_info();
    trace_.insert(trace_.end(), steps.begin(), steps.end());
    last_time_ = Clock::now();
  }

  const Workload& workload_;
  size_t set_;
  bool refills_;
  Share share_{};
  Clock::time_point last_time_;
  std::vector<Latencies> latencies_;
  Profile trace_;
  int64_t frames_ = 0;
  std::atomic<int64_t> iterations_ = 0;
};

Benchmark::Benchmark(const CompiledModel& model, const Workload& workload, const Method& method)
    : workload_(workload), method_(method) {
  for (int64_t index = 0; index < method.requests; ++index) {
    Lane& lane = *lanes_.emplace_back(
        std::make_unique<Lane>(model, workload, index, !method.inference_only));
    // Restarting on the stream's own thread spares every inference a hand-off between threads.
    lane.request.set_callback([this, &lane](const std::exception_ptr& error) {
      if (error) has_failed_ = true;
      if (!has_failed_ && lane.advance()) lane.request.start_async();
    });
  }
}

Benchmark::~Benchmark() = default;

Milliseconds Benchmark::warm_up() {
  const Clock::time_point start = Clock::now();
  lanes_.front()->request.infer();
  const Milliseconds first_latency = Clock::now() - start;
  run({.iterations = method_.requests * std::ssize(workload_.shape_groups)});
  return first_latency;
}

Measurement Benchmark::run(const Limits& limits) {
  const Clock::time_point start = Clock::now();
  const Share share{
      .deadline = start + std::chrono::duration_cast<Clock::duration>(limits.duration),
      .iterations = divide_up(limits.iterations, method_.requests),
      .traced_steps = divide_up(limits.traced_steps, method_.requests)};
  for (const auto& lane : lanes_) lane->begin(share);

  if (method_.is_async) {
    run_async();
  } else {
    Lane& lane = *lanes_.front();
    do {
      lane.request.infer();
    } while (lane.advance());
  }

  Measurement measurement;
  measurement.latencies_by_shape.resize(workload_.shape_groups.size());
  for (const auto& lane : lanes_) lane->add_to(measurement, start);
  return measurement;
}

void Benchmark::run_async() {
  // Callbacks use their lanes, so an error may leave here only when all have stopped.
  std::exception_ptr first_error;
  for (const auto step : {&InferRequest::start_async, &InferRequest::wait}) {
    for (const auto& lane : lanes_) {
      try {
        (lane->request.*step)();
      } catch (...) {
        has_failed_ = true;
        if (!first_error) first_error = std::current_exception();
      }
    }
  }
  if (first_error) std::rethrow_exception(first_error);
}

double Benchmark::fraction_done(const Limits& limits, Seconds elapsed) const {
  double iterations = 0;
  for (const auto& lane : lanes_) iterations += static_cast<double>(lane->iterations());
  return std::min(
      limits.duration.count() > 0 ? elapsed / limits.duration : 1.0,
      limits.iterations > 0 ? iterations / static_cast<double>(limits.iterations) : 1.0);
}

std::vector<Profile> Benchmark::last_profiles() const {
  std::vector<Profile> profiles;
  profiles.reserve(lanes_.size());
  for (const auto& lane : lanes_) profiles.push_back(lane->request.get_profiling_info());
  return profiles;
}

}  // namespace ferrule::cli
