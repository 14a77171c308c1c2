#include "base/device_failure.hpp"

#include <fmt/format.h>

namespace ferrule {

void rethrow_concerning(std::string_view subject, const Error& error) {
  const std::string message = fmt::format("{}: {}", subject, error.what());
  if (dynamic_cast<const DeviceFailure*>(&error) != nullptr) throw DeviceFailure(message);
  throw Error(message);
}

}  // namespace ferrule
