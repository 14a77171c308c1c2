#pragma once

#include <string>
#include <vector>

#include "ferrule/core.hpp"

namespace ferrule::cli {

/// A model, and all that the flags say of how to compile it.
struct Setup {
  std::string model;
  /// Each is KEY=VALUE.
  std::vector<std::string> settings;
  std::string device = kDefaultDevice;
  std::string hint;
  std::string config_file;
  std::string shape;
};

/// Waits until no device stands in for another.
CompiledModel compile_as_set_up(const Setup& setup);

}  // namespace ferrule::cli
