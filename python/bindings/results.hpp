#pragma once

#include <vector>

#include "ferrule/compiled_model.hpp"
#include "port_values.hpp"

namespace ferrule::python {

/// The outputs of one inference, in the model's order.
struct Results {
  CompiledModel model;
  std::vector<PortValue> values;
};

}  // namespace ferrule::python
