#pragma once

#include <string_view>

#include "ferrule/error.hpp"

namespace ferrule {

/// The fault is the device's, not that of the model or the inputs, so another device may do better.
class DeviceFailure : public Error {
 public:
  using Error::Error;
};

/// Throws `error` again with `subject` before its message. A `DeviceFailure` stays one.
[[noreturn]] void rethrow_concerning(std::string_view subject, const Error& error);

}  // namespace ferrule
