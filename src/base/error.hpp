#pragma once

#include <fmt/format.h>

#include <concepts>
#include <span>
#include <string>
#include <string_view>

#include "ferrule/element_type.hpp"
#include "ferrule/error.hpp"
#include "ferrule/shape.hpp"

namespace ferrule {

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args arguments);

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> format,
                       const Arguments&... arguments) {
  throw_formatted(format, fmt::make_format_args(arguments...));
}

/// The message is formatted only on failure.
template <class... Arguments>
void require(bool condition, fmt::format_string<const Arguments&...> format,
             const Arguments&... arguments) {
  if (!condition) [[unlikely]] {
    throw_formatted(format, fmt::make_format_args(arguments...));
  }
}

/// Throws the exception in hand again, with `subject` before its message if it is an `Error`. A
/// `DeviceFailure` stays one, and a container's lack of memory becomes an `Error`.
[[noreturn]] void rethrow_concerning(std::string_view subject);

/// Calls `action`, and puts `subject` before the message of any error that it throws. The subject
/// is anything that can be formatted, or a function that gives it, and is not looked at until then.
decltype(auto) concerning(const auto& subject, auto&& action) {
  try {
    return action();
  } catch (const std::exception&) {
    if constexpr (std::invocable<decltype(subject)>) {
      rethrow_concerning(subject());
    } else {
      rethrow_concerning(fmt::format("{}", subject));
    }
  }
}

/// "[1,3,224,224]".
std::string to_string(const Shape& shape);
std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// Lets messages take any type that has a `to_string`.
template <class T>
struct TextFormatter : fmt::formatter<fmt::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    const auto text = to_string(value);
    return formatter::format({text.data(), text.size()}, context);
  }
};

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Shape> : ferrule::TextFormatter<ferrule::Shape> {};
template <>
struct fmt::formatter<std::vector<int64_t>> : fmt::formatter<ferrule::Shape> {};
template <>
struct fmt::formatter<ferrule::element::Type> : ferrule::TextFormatter<ferrule::element::Type> {};
