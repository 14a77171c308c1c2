#include "bench/report.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "bench/counters.hpp"
#include "bench/csv.hpp"
#include "bench/json.hpp"
#include "bench/log.hpp"
#include "files.hpp"

namespace ferrule::cli {
namespace {

namespace fs = std::filesystem;

struct Statistic {
  std::string printed_label;
  std::string file_label;
  Milliseconds value;
};

std::vector<Statistic> summarise(const Latencies& latencies, int percent) {
  const bool is_median = percent == kMedian;
  return {
      {is_median ? "Median" : fmt::format("{} percentile", percent),
       is_median ? "latency (ms)" : fmt::format("latency ({} percentile) (ms)", percent),
       latencies.percentile(percent)},
      {"Average", "avg latency", latencies.average()},
      {"Min", "min latency", latencies.min()},
      {"Max", "max latency", latencies.max()},
      {"P90", "p90 latency", latencies.percentile(90)},
      {"P99", "p99 latency", latencies.percentile(99)},
  };
}

void print_latencies(const Latencies& latencies, int percent) {
  for (const Statistic& statistic : summarise(latencies, percent)) {
    log_info("   {:<14} {}", statistic.printed_label + ":",
             format_latency(statistic.value, latencies.average()));
  }
}

void add_latencies(Fields& fields, const std::string& prefix, const Latencies& latencies,
                   int percent) {
  for (const Statistic& statistic : summarise(latencies, percent)) {
    // To the nanosecond, or a small model's figures would all be zero.
    fields.emplace_back(prefix + statistic.file_label,
                        fmt::format("{:.6f}", statistic.value.count()));
  }
}

/// The indices of the shapes to report on. A short run may not reach them all.
std::vector<size_t> reported_groups(const Measurement& measurement, const ReportOptions& options) {
  std::vector<size_t> groups;
  for (size_t group = 0; group < measurement.latencies_by_shape.size(); ++group) {
    if (options.latency_by_shape && measurement.latencies_by_shape[group].count() > 0) {
      groups.push_back(group);
    }
  }
  return groups;
}

// Not getrusage, whose peak includes that of the process which started this one.
std::string peak_megabytes() {
  constexpr std::string_view kLabel = "VmHWM:";
  const std::string status = read_file("/proc/self/status");
  const double kibibytes = std::stod(status.substr(status.find(kLabel) + kLabel.size()));
  return fmt::format("{:.1f}", kibibytes * 1024 / 1e6);
}

void write_in_folder(const ReportOptions& options, const std::string& stem, const char* title,
                     const std::string& contents) {
  const fs::path file = fs::path(options.folder) / (stem + (options.json ? ".json" : ".csv"));
  write_file(file, contents);
  log_info("{} report is stored to {}", title, file.string());
}

}  // namespace

void prepare_report_files(const BenchOptions& options) {
  if (!options.report.folder.empty()) fs::create_directories(options.report.folder);
  for (const std::string& file : {options.report.trace_file, options.report.config_file}) {
    if (!file.empty()) check_destination(file, options.model);
  }
}

void add_results(Report& report, const Measurement& measurement, const Workload& workload,
                 const ReportOptions& options) {
  Fields& results = report.results;
  results.emplace_back("total execution time (ms)",
                       fmt::format("{:.2f}", measurement.duration.count()));
  results.emplace_back("total number of iterations", std::to_string(measurement.latencies.count()));
  add_latencies(results, "", measurement.latencies, options.percentile);
  for (const size_t group : reported_groups(measurement, options)) {
    const std::string prefix = fmt::format("group {} ", group + 1);
    results.emplace_back(prefix + "shapes", workload.shape_groups[group]);
    add_latencies(results, prefix, measurement.latencies_by_shape[group], options.percentile);
  }
  results.emplace_back("peak memory (MB)", peak_megabytes());
  results.emplace_back("throughput", fmt::format("{:.2f}", measurement.frames_per_second()));
}

void write_report_files(const Report& report, const std::vector<Profile>& profiles,
                        const ReportOptions& options) {
  if (options.type.empty() && options.folder.empty() && !options.json) return;
  const bool is_average = options.type == "average_counters";
  if (!profiles.empty() && (is_average || options.type == "detailed_counters")) {
    const std::vector<Profile> listed = is_average ? std::vector(1, average(profiles)) : profiles;
    write_in_folder(options, fmt::format("benchmark_{}_report", options.type),
                    "Performance counters",
                    options.json ? counters_json(listed, is_average) : counters_csv(listed));
  }
  write_in_folder(options, "benchmark_report", "Statistics",
                  options.json ? report_json(report) : report_csv(report));
}

void print_results(const Measurement& measurement, const Workload& workload,
                   const std::vector<std::string>& devices, const ReportOptions& options) {
  log_info("Peak memory:      {} MB", peak_megabytes());
  log_info("Execution Devices:['{}']", join(devices, "', '"));
  log_info("Count:            {} iterations", measurement.latencies.count());
  log_info("Duration:         {:.2f} ms", measurement.duration.count());
  log_info("Latency:");
  print_latencies(measurement.latencies, options.percentile);
  if (options.latency_by_shape) log_info("Latency for each data shape group:");
  for (const size_t group : reported_groups(measurement, options)) {
    log_info("{}. {}", group + 1, workload.shape_groups[group]);
    print_latencies(measurement.latencies_by_shape[group], options.percentile);
  }
  log_info("Throughput:   {:.2f} FPS", measurement.frames_per_second());
}

}  // namespace ferrule::cli
