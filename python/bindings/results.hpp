#pragma once

#include <vector>

#include "ferrule/compiled_model.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {

/// The outputs of one inference, in the model's order.
struct Results {
  CompiledModel model;
  std::vector<Array> arrays;
};

}  // namespace ferrule::python
