#include <fmt/core.h>

#include <algorithm>
#include <atomic>

#include "bench/benchmark.hpp"
#include "bench/json.hpp"
#include "bench/progress.hpp"
#include "bench/read_back.hpp"
#include "commands.hpp"
#include "config.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "text.hpp"
#include "tune/candidates.hpp"

namespace ferrule::cli {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// A setting, and its figures from each round.
struct Trial {
  Setting setting;
  bool is_hints_choice = false;
  std::vector<double> latencies_ms;
  std::vector<double> throughputs;

  Milliseconds latency() const { return Milliseconds(median(latencies_ms)); }
  double throughput() const { return median(throughputs); }
};

class Tuner {
 public:
  explicit Tuner(const TuneOptions& options)
      : options_(options),
        goal_(Any(options.goal).as<hint::PerformanceMode>()),
        model_(core_.read_model(options.model)),
        workload_(prepare_workload(*model_, options.inputs)) {}

  /// Every distinct setting, measured, with the best first.
  std::vector<Trial> rank() const {
    std::vector<Trial> trials = distinct_trials();
    measure_in_rounds(trials);
    const auto merit = [&](const Trial& trial) {
      return std::pair(is_allowed(trial), speed(trial));
    };
    std::ranges::sort(trials, std::greater(), merit);
    return trials;
  }

  bool is_allowed(const Trial& trial) const {
    return !options_.max_latency_ms || trial.latency().count() <= *options_.max_latency_ms;
  }

  void print(const std::vector<Trial>& ranked) const {
    std::vector<Row> rows = {
        {"streams", "threads", "pinning", "hyper-threading", "latency", "throughput", "of best"}};
    for (const Trial& trial : ranked) {
      const auto& [streams, threads, pinning, hyper_threading] = trial.setting;
      rows.push_back({std::to_string(streams), std::to_string(threads), pinning ? "yes" : "no",
                      hyper_threading ? "yes" : "no",
                      format_latency(trial.latency(), trial.latency()),
                      fmt::format("{:.2f} FPS", trial.throughput()),
                      fmt::format("{:.3f}", speed(trial) / speed(ranked.front()))});
      if (trial.is_hints_choice) rows.back().emplace_back("the hint's choice");
      if (!is_allowed(trial)) rows.back().emplace_back("too slow");
    }
    print_section(
        fmt::format("Best {} first, on {}", options_.goal, join(workload_.shape_groups, " ")),
        rows);
  }

  std::string config_for(const Setting& setting) const {
    return config_json({{options_.device, as_fields(with_goal(setting.properties()))}});
  }

 private:
  AnyMap with_goal(AnyMap properties) const {
    properties.insert(hint::performance_mode(goal_));
    return properties;
  }

  CompiledModel compile(const AnyMap& properties) const {
    return core_.compile_model(model_, options_.device, with_goal(properties));
  }

  Machine describe_machine() const {
    const int64_t threads = core_.get_property(options_.device, device::max_threads);
    // Without hyper-threading, a request for every thread is cut down to one for each core.
    const Setting every_core{.streams = 1, .threads = threads, .hyper_threading = false};
    return {.cores = compile(every_core.properties()).get_property(inference_num_threads),
            .hardware_threads = threads};
  }

  std::vector<Trial> distinct_trials() const {
    const Machine machine = describe_machine();
    std::vector<Trial> trials = {
        {.setting = machine.setting_of(compile({})), .is_hints_choice = true}};
    for (const Setting& candidate : machine.candidates(goal_)) {
      const Setting resolved = machine.setting_of(compile(candidate.properties()));
      if (std::ranges::count(trials, resolved, &Trial::setting) == 0) trials.push_back({resolved});
    }
    return trials;
  }

  // A machine's speed drifts, so the settings take turns, and medians drop a disturbed round.
  void measure_in_rounds(std::vector<Trial>& trials) const {
    std::atomic<double> done = 0;
    const double total = static_cast<double>(trials.size()) * options_.rounds;
    const std::jthread progress = show_progress([&] { return done / total; });
    for (int round = 0; round < options_.rounds; ++round) {
      for (Trial& trial : trials) {
        measure(trial);
        done += 1;
      }
    }
  }

  // Compiling each time keeps only one copy of the weights in memory.
  void measure(Trial& trial) const {
    const CompiledModel compiled =
        compile(trial.is_hints_choice ? AnyMap() : trial.setting.properties());
    const bool is_async = goal_ != hint::PerformanceMode::LATENCY;
    Benchmark benchmark(
        compiled, workload_,
        {.is_async = is_async,
         .requests = is_async ? compiled.get_property(optimal_number_of_infer_requests) : 1,
         .inference_only = workload_.shape_groups.size() == 1});
    benchmark.warm_up();
    const Measurement measurement = benchmark.run({.duration = Seconds(options_.seconds)});
    trial.latencies_ms.push_back(measurement.latencies.percentile(options_.percentile).count());
    trial.throughputs.push_back(measurement.steady_frames_per_second);
  }

  double speed(const Trial& trial) const {
    return goal_ == hint::PerformanceMode::LATENCY ? 1 / trial.latency().count()
                                                   : trial.throughput();
  }

  const TuneOptions& options_;
  hint::PerformanceMode goal_;
  Core core_;
  std::shared_ptr<Model> model_;
  Workload workload_;
};

}  // namespace

void tune(const TuneOptions& options) {
  if (options.device.starts_with("GPU") || is_virtual(options.device)) {
    throw Error(
        fmt::format("tune tries the CPU's threads and streams; on {}, compare `bench -nstreams N`",
                    is_virtual(options.device) ? options.device : "a GPU"));
  }
  if (!options.output.empty()) check_destination(options.output, options.model);
  const Tuner tuner(options);
  const std::vector<Trial> ranked = tuner.rank();
  tuner.print(ranked);

  if (!tuner.is_allowed(ranked.front())) {
    const Milliseconds least = std::ranges::min(ranked, {}, &Trial::latency).latency();
    throw Error(fmt::format("no setting meets --max-latency {} ms: the quickest takes {}",
                            *options.max_latency_ms, format_latency(least, least)));
  }
  const std::string config = tuner.config_for(ranked.front().setting);
  if (options.output.empty()) {
    fmt::print("{}", config);
  } else {
    write_file(options.output, config);
    fmt::print("Saved the best to {}\n", printable(options.output));
  }
}

}  // namespace ferrule::cli
