#pragma once

#include <string>

#include "bench/sizes.hpp"
#include "ferrule/port.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// Values for an input, and in a few words where they came from.
struct Filling {
  Tensor tensor;
  std::string origin;
};

/// Values that are valid for what the input's name and type suggest, the same on every run.
Filling make_up_input(const Port& input, const Shape& shape, const Sizes& sizes);

}  // namespace ferrule::cli
