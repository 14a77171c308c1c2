#pragma once

#include <memory>

#include "ferrule/compiled_model.hpp"
#include "runtime/device.hpp"

namespace ferrule {

struct CompiledModel::State {
  Model model;  // as it was when it was compiled
  std::unique_ptr<Program> program;
  Settings settings;  // the program's, and the model's own
};

}  // namespace ferrule
