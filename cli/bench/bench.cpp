// benchmark_app's eleven steps.
#include <fmt/core.h>

#include <chrono>

#include "bench/benchmark.hpp"
#include "bench/counters.hpp"
#include "bench/device_flags.hpp"
#include "bench/json.hpp"
#include "bench/log.hpp"
#include "bench/progress.hpp"
#include "bench/read_back.hpp"
#include "bench/report.hpp"
#include "commands.hpp"
#include "config.hpp"
#include "ferrule/error.hpp"
#include "files.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Seconds kDefaultDuration(60);
// About 4 MB of JSON, which Perfetto opens at once.
constexpr int64_t kMaxTracedSteps = 20'000;

void log_ports(const char* title, const std::vector<Port>& ports) {
  log_info("Model {}:", title);
  for (const Port& port : ports) {
    log_info("    {} : {} / {}", port.get_any_name(), describe_type(port),
             port.get_partial_shape().to_string());
  }
}

void log_ports(const Model& model) {
  log_ports("inputs", model.inputs());
  log_ports("outputs", model.outputs());
}

void log_inputs(const Model& model, const Workload& workload) {
  for (size_t index = 0; index < model.inputs().size(); ++index) {
    const auto& [tensor, origin] = workload.sets.front().inputs[index];
    log_info("Input '{}' {}: {}", model.input(index).get_any_name(),
             PartialShape(tensor.get_shape()).to_string(), origin);
  }
  if (workload.sets.size() > 1)
    log_info("That is the first of {} sets of inputs", workload.sets.size());
  if (workload.shape_groups.size() > 1) {
    log_info("Defined {} tensor groups:", workload.shape_groups.size());
    for (const std::string& shapes : workload.shape_groups) log_info("    {}", shapes);
  }
}

/// `action` is such as "Read model".
void record_time(Report& report, const std::string& action, Milliseconds time) {
  const std::string milliseconds = fmt::format("{:.2f}", time.count());
  log_info("{} took {} ms", action, milliseconds);
  report.results.emplace_back(lower_case(action) + " time (ms)", milliseconds);
}

auto timed(Report& report, const std::string& action, const auto& function) {
  const Clock::time_point start = Clock::now();
  auto result = function();
  record_time(report, action, Clock::now() - start);
  return result;
}

Method choose_method(const BenchOptions& options, const CompiledModel& compiled,
                     const Workload& workload) {
  const bool has_one_shape = workload.shape_groups.size() == 1;
  Method method{.is_async = is_async(options),
                .requests = 1,
                .inference_only = options.inference_only.value_or(has_one_shape)};
  if (method.inference_only && !has_one_shape) {
    throw Error("-inference_only cannot feed inputs of several shapes");
  }
  if (method.is_async) {
    method.requests = options.requests > 0
                          ? options.requests
                          : compiled.get_property(optimal_number_of_infer_requests);
  }
  return method;
}

Limits choose_limits(const BenchOptions& options) {
  return {.duration = options.seconds > 0 || options.iterations ? Seconds(options.seconds)
                                                                : kDefaultDuration,
          .iterations = options.iterations.value_or(0),
          .traced_steps = options.report.trace_file.empty() ? 0 : kMaxTracedSteps};
}

std::string describe_run(const Method& method, const Limits& limits,
                         const CompiledModel& compiled) {
  std::vector<std::string> ends;
  if (limits.duration.count() > 0) {
    ends.push_back(fmt::format("{:.0f} ms duration", Milliseconds(limits.duration).count()));
  }
  if (limits.iterations > 0) ends.push_back(fmt::format("{} iterations", limits.iterations));
  const std::string manner = method.is_async
                                 ? fmt::format("asynchronously, {} inference requests using {}",
                                               method.requests, describe_streams(compiled))
                                 : "synchronously";
  return fmt::format("Start inference {}, limits: {}", manner, join(ends, ", "));
}

Fields describe_setup(const std::string& device, const CompiledModel& compiled,
                      const Workload& workload, const Method& method, const Limits& limits) {
  return {
      {"topology", compiled.get_metadata().name},
      {"target device", device},
      {"API", method.is_async ? "async" : "sync"},
      {"inference_only", method.inference_only ? "True" : "False"},
      {"precision", compiled.get_property(hint::inference_precision.name()).as<std::string>()},
      {"batch size", std::to_string(workload.sets.front().batch)},
      {"number of iterations", std::to_string(limits.iterations)},
      {"number of parallel infer requests", std::to_string(method.requests)},
      {"duration (ms)", fmt::format("{:.0f}", Milliseconds(limits.duration).count())},
      {fmt::format("number of {} streams", device),
       compiled.get_property(num_streams.name()).as<std::string>()},
      {"data shapes", join(workload.shape_groups, " ")},
  };
}

Measurement run_with_progress(Benchmark& benchmark, const Limits& limits) {
  const std::jthread progress = show_progress(
      [&, start = Clock::now()] { return benchmark.fraction_done(limits, Clock::now() - start); });
  return benchmark.run(limits);
}

void measure_and_report(const BenchOptions& options, const CompiledModel& compiled,
                        const Workload& workload, Report& report) {
  const Method method = choose_method(options, compiled, workload);
  const Limits limits = choose_limits(options);
  const std::string& device = options.device.name;
  report.setup = describe_setup(device, compiled, workload, method, limits);
  Benchmark benchmark(compiled, workload, method);

  log_step(Step::measure, describe_run(method, limits, compiled));
  log_info("Benchmarking in {}", method.inference_only
                                     ? "inference only mode: inputs are filled once"
                                     : "full mode: inputs are filled every time");
  if (!options.no_warmup) record_time(report, "First inference", benchmark.warm_up());
  const Measurement measurement = run_with_progress(benchmark, limits);

  log_step(Step::report);
  add_results(report, measurement, workload, options.report);
  std::vector<Profile> profiles;
  if (compiled.get_property(enable_profiling)) profiles = benchmark.last_profiles();
  if (options.report.counters || !options.report.counter_order.empty()) {
    print_counters(profiles, options.report.counter_order);
  }
  write_report_files(report, profiles, options.report);
  if (!options.report.trace_file.empty()) {
    write_file(options.report.trace_file, trace_json(measurement.trace));
    log_info("Trace of {} steps is stored to {}", measurement.trace.size(),
             options.report.trace_file);
  }
  print_results(measurement, workload, compiled.get_property(execution_devices), options.report);
}

}  // namespace

void bench(const BenchOptions& options) {
  log_step(Step::arguments);
  prepare_report_files(options);
  Report report{.flags = options.flags};

  log_step(Step::runtime);
  Core core;
  log_info("Ferrule {}", get_version());
  log_info("{}: {}", options.device.name,
           core.get_property(section_of(options.device.name), device::full_name));

  log_step(Step::configuration);
  const AnyMap config = configure_device(core, options);

  log_step(Step::read);
  const auto model = timed(report, "Read model", [&] { return core.read_model(options.model); });
  log_ports(*model);

  log_step(Step::reshape);
  const Workload workload = prepare_workload(*model, options.inputs);
  log_info("Model batch size: {}", workload.sets.front().batch);

  log_step(Step::ports);
  log_ports(*model);

  log_step(Step::compile);
  const CompiledModel compiled = timed(report, "Compile model", [&] {
    return core.compile_model(model, options.device.name, config);
  });

  log_step(Step::properties);
  const AnyMap properties = properties_of(compiled);
  report.properties = as_fields(properties);
  log_info("Model:");
  log_properties(properties);
  if (!options.report.config_file.empty()) {
    write_file(options.report.config_file, config_json(as_config(options.device.name, properties)));
    log_info("Configuration settings were dumped to {}", options.report.config_file);
  }

  if (options.iterations == 0) {
    log_step(Step::requests, "skipped");
    log_step(Step::measure, "skipped");
    log_step(Step::report);
    write_report_files(report, {}, options.report);
    return;
  }
  log_step(Step::requests);
  log_inputs(*model, workload);
  measure_and_report(options, compiled, workload, report);
}

}  // namespace ferrule::cli
