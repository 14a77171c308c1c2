#pragma once

#include <vector>

#include "graph/source.hpp"
#include "runtime/device.hpp"

namespace ferrule {

/// The model's nodes, each with whether this device can run it. A node that no output needs is
/// never run, and so counts as supported if Ferrule knows it.
std::vector<Operation> operations_on(const Device& device, const Model& model,
                                     const ModelSource& source);

/// Throws, with a list of them, if the outputs need operators that Ferrule lacks altogether.
void require_known_operators(const ModelSource& source, const std::vector<std::string>& outputs);

/// Throws, with a list of them, if there are nodes that Ferrule knows and the device cannot run.
void require_support(const Device& device, const std::string& device_name, const Model& model,
                     const ModelSource& source);

}  // namespace ferrule
