#pragma once

#include <string>
#include <vector>

#include "bench/benchmark.hpp"
#include "bench/options.hpp"

namespace ferrule::cli {

/// What the report file holds, under benchmark_app's labels.
struct Report {
  Fields flags;
  Fields setup;
  Fields results;
  /// Those of the compiled model.
  Fields properties;
};

/// Checks that the files which the flags ask for can be written, and creates the report's folder.
void prepare_report_files(const BenchOptions& options);

/// Adds the measurement to the report's results.
void add_results(Report& report, const Measurement& measurement, const Workload& workload,
                 const ReportOptions& options);
/// Writes the report and the counters, if the flags ask for them.
void write_report_files(const Report& report, const std::vector<Profile>& profiles,
                        const ReportOptions& options);
/// The last lines of a run.
void print_results(const Measurement& measurement, const Workload& workload,
                   const std::vector<std::string>& devices, const ReportOptions& options);

}  // namespace ferrule::cli
