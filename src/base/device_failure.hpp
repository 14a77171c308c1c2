#pragma once

#include "ferrule/error.hpp"

namespace ferrule {

/// The fault is the device's, not that of the model or the inputs, so another device may do better.
class DeviceFailure : public Error {
 public:
  using Error::Error;
};

}  // namespace ferrule
