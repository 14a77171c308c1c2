#pragma once

#include <stdexcept>

#include "ferrule/export.hpp"

namespace ferrule {

/// The one exception that Ferrule throws. Its message names the file, node, input or key at fault.
class FERRULE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ferrule
