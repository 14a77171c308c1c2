#pragma once

#include <memory>

#include "config/config.hpp"
#include "ferrule/compiled_model.hpp"
#include "runtime/executable.hpp"

namespace ferrule {

struct CompiledModel::State {
  Model model;  // as it was when it was compiled
  Config config;
  std::unique_ptr<Executable> executable;

  /// The executable's, and the model's own.
  Settings settings() const;
};

}  // namespace ferrule
