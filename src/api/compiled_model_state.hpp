#pragma once

#include "api/compilation.hpp"
#include "api/ports.hpp"
#include "ferrule/compiled_model.hpp"

namespace ferrule {

struct CompiledModel::State : Compiled {
  PortIndex input_index = index_ports(model.inputs());
  PortIndex output_index = index_ports(model.outputs());

  Ports inputs() const { return {model.inputs(), "input", &input_index}; }
  Ports outputs() const { return {model.outputs(), "output", &output_index}; }
  /// The executable's, and the model's own.
  Settings settings() const;
};

}  // namespace ferrule
