#pragma once

#include <string>
#include <vector>

#include "ferrule/core.hpp"

// Each subcommand has a file of its name. Only main.cpp sees CLI11, which is slow to compile.
namespace ferrule::cli {

struct RunOptions {
  std::string model;
  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;
  /// Empty for a printed summary.
  std::string output;
  std::string device = kDefaultDevice;
};

void run(const RunOptions& options);
void info(const std::string& model_file);
void devices();

}  // namespace ferrule::cli
