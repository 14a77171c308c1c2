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
  CompiledModel compile_reshaped(const CompiledModel& compiled,
                                 const std::map<std::string, PartialShape>& shapes) const {
    const std::shared_ptr<Model> model = compiled.get_runtime_model();
    model->set_affinities({});
    model->reshape(shapes);
    return compile(model);
  }
  std::map<std::string, std::string> query(const std::shared_ptr<const Model>& model) const {
    return core.query_model(model, options.device, options.config);
  }
};

}  // namespace ferrule::ort
