#pragma once

#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// Prints a dense tensor's type, shape, first values and range, and where its first rows peak.
void print_summary(std::string_view name, const Tensor& tensor);

}  // namespace ferrule::cli
