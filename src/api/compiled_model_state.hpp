#pragma once

#include "api/compilation.hpp"
#include "ferrule/compiled_model.hpp"

namespace ferrule {

struct CompiledModel::State : Compiled {
  /// The executable's, and the model's own.
  Settings settings() const;
};

}  // namespace ferrule
