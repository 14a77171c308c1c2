#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ferrule/export.hpp"

namespace ferrule {

/// The value of a property. A string converts to what it spells: "4", "YES".
class FERRULE_API Any {
 public:
  using Variant = std::variant<bool, int64_t, std::string, std::vector<std::string>>;

  Any() = default;
  Any(bool value) : value_(value) {}
  Any(std::integral auto value) : value_(static_cast<int64_t>(value)) {}
  Any(const char* value) : value_(std::string(value)) {}
  Any(std::string value) : value_(std::move(value)) {}
  Any(std::vector<std::string> value) : value_(std::move(value)) {}

  /// Throws if the value is not, and does not spell, a `T`.
  template <class T>
  T as() const {
    if constexpr (std::same_as<T, bool>) {
      return to_bool();
    } else if constexpr (std::integral<T>) {
      return static_cast<T>(to_integer());
    } else if constexpr (std::same_as<T, std::string>) {
      return to_string();
    } else {
      return to_list();
    }
  }
  const Variant& variant() const { return value_; }

  bool operator==(const Any&) const = default;

 private:
  bool to_bool() const;
  int64_t to_integer() const;
  std::string to_string() const;
  std::vector<std::string> to_list() const;

  Variant value_;
};

using AnyMap = std::map<std::string, Any>;

}  // namespace ferrule
