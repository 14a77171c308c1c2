#include "base/error.hpp"

#include <fmt/ranges.h>

#include "ferrule/device_failure.hpp"
#include "ferrule/printable.hpp"

namespace ferrule {

Error::Error(std::string_view message) : std::runtime_error(printable(message)) {}

void throw_formatted(fmt::string_view format, fmt::format_args arguments) {
  throw Error(fmt::vformat(format, arguments));
}

void rethrow_concerning(std::string_view subject) try {
  throw;
} catch (const DeviceFailure& error) {
  throw DeviceFailure(fmt::format("{}: {}", subject, error.what()));
} catch (const Error& error) {
  fail("{}: {}", subject, error.what());
} catch (const std::bad_alloc&) {
  fail("{}: out of memory", subject);
} catch (const std::length_error&) {
  fail("{}: out of memory", subject);
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

}  // namespace ferrule
