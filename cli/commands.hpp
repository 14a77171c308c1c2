#pragma once

#include <string>
#include <vector>

#include "bench/options.hpp"
#include "ferrule/core.hpp"
#include "setup.hpp"

// Each subcommand has a file of its name. Only main.cpp sees CLI11, which is slow to compile.
namespace ferrule::cli {

struct RunOptions {
  std::string model;
  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;
  /// Empty for a printed summary.
  std::string output;
  PreprocessingOptions preprocessing;
  std::string device = kDefaultDevice;
  std::string config_file;
};

struct CheckOptions {
  std::string model;
  /// Each is FILE or NAME=FILE. With none, inputs are made up.
  std::vector<std::string> inputs;
  /// Each word is a device, KEY=VALUE or FILE.json.
  std::vector<std::string> reference;
  std::vector<std::string> candidate;
  std::string shape;
  double tolerance = 0.01;
  /// For timing each side.
  double seconds = 1;
};

struct CompileOptions {
  Setup setup;
  std::string output;
};

struct ExplainOptions {
  Setup setup;
  /// Where to draw the placed graph, if anywhere.
  std::string dot_file;
};

struct TuneOptions {
  std::string model;
  std::string device = "CPU";
  std::string goal = "latency";
  InputOptions inputs;
  std::optional<double> max_latency_ms;
  int percentile = kMedian;
  /// For each candidate in each round.
  double seconds = 1;
  int rounds = 3;
  /// Empty to print the config.
  std::string output;
};

void run(const RunOptions& options);
/// Whether every output is within the tolerance.
bool check(const CheckOptions& options);
void info(const std::string& model_file);
void bench(const BenchOptions& options);
void tune(const TuneOptions& options);
void explain(const ExplainOptions& options);
void compile(const CompileOptions& options);
void devices();
void properties();

}  // namespace ferrule::cli
