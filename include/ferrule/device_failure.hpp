#pragma once

#include "ferrule/error.hpp"
#include "ferrule/export.hpp"

namespace ferrule {

/// The fault is the device's, not that of the model or the inputs, so another device may do better.
class FERRULE_API DeviceFailure : public Error {
 public:
  using Error::Error;
};

}  // namespace ferrule
