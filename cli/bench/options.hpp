#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ferrule/core.hpp"
#include "preprocessing.hpp"

// A string is empty, and a number zero, if its flag was not given.
namespace ferrule::cli {

inline constexpr int kMedian = 50;

/// Labels and their values, in order.
using Fields = std::vector<std::pair<std::string, std::string>>;

/// The flags that say what a model is fed.
struct InputOptions {
  std::vector<std::string> files;
  int64_t batch = 0;
  std::string shape;
  std::string data_shape;
  PreprocessingOptions preprocessing;
};

/// The flags that become properties.
struct DeviceOptions {
  std::string name = "CPU";  // as in benchmark_app
  std::string hint;
  std::string streams;
  std::string threads;
  std::string pinning;
  std::string cache_folder;
  std::string precision;
  std::string config_file;
};

struct ReportOptions {
  int percentile = kMedian;
  bool latency_by_shape = false;
  bool counters = false;
  std::string counter_order;
  std::string type;
  std::string folder;
  bool json = false;
  std::string trace_file;
  std::string config_file;
};

struct BenchOptions {
  std::string model;
  DeviceOptions device;
  InputOptions inputs;
  ReportOptions report;
  std::string api;
  int64_t requests = 0;
  double seconds = 0;
  /// Zero stops after compiling.
  std::optional<int64_t> iterations;
  std::optional<bool> inference_only;
  bool no_warmup = false;
  /// As given, for the report.
  Fields flags;
};

}  // namespace ferrule::cli
