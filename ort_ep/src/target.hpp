#pragma once

#include "ferrule/core.hpp"
#include "options.hpp"

namespace ferrule::ort {

/// Where and how a session's partitions are compiled.
struct Target {
  Core core;
  Options options;

  CompiledModel compile(const std::shared_ptr<const Model>& model) const {
    return core.compile_model(model, options.device, options.config);
  }
  std::map<std::string, std::string> query(const std::shared_ptr<const Model>& model) const {
    return core.query_model(model, options.device, options.config);
  }
};

}  // namespace ferrule::ort
