#pragma once

#include <memory>
#include <vector>

#include "formats/onnx/openvino/variables.hpp"
#include "runtime/device.hpp"

namespace ferrule {

using onnx::openvino::StateVariable;

/// A model's ports as a device has them: its own, and then those of its variables, if it has any.
struct DevicePorts {
  std::vector<StateVariable> variables;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  DevicePorts(const ModelSource& source, std::vector<Port> own_inputs,
              std::vector<Port> own_outputs);
};

/// Compiles any model. The runners of one that has variables are `StatefulRunner`s.
std::unique_ptr<Executable> compile_with_state(const Target& target, const Model& model);

}  // namespace ferrule
