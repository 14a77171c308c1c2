#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ferrule/element_type.hpp"
#include "ferrule/export.hpp"

namespace ferrule {

class Any;
using AnyMap = std::map<std::string, Any>;

/// A key, as SUPPORTED_PROPERTIES lists it.
class PropertyName : public std::string {
 public:
  PropertyName(std::string key, bool is_mutable)
      : std::string(std::move(key)), is_mutable_(is_mutable) {}
  bool is_mutable() const { return is_mutable_; }

 private:
  bool is_mutable_;
};

/// An enumeration whose values are stored as the words that `spellings` lists, in its order.
template <class T>
concept Spelt =
    std::is_enum_v<T> && requires { std::span<const std::string_view>(spellings(T())); };

/// The value of a property. A string converts to what it spells, in either letter case: "4", "YES",
/// "THROUGHPUT", "{CPU:{NUM_STREAMS:2}}".
class FERRULE_API Any {
 public:
  using Variant = std::variant<bool, int64_t, std::string, std::vector<std::string>, AnyMap>;

  Any() = default;
  Any(bool value) : value_(value) {}
  Any(std::integral auto value) : value_(static_cast<int64_t>(value)) {}
  Any(const char* value) : value_(std::string(value)) {}
  Any(std::string value) : value_(std::move(value)) {}
  Any(std::vector<std::string> value) : value_(std::move(value)) {}
  Any(AnyMap value) : value_(std::move(value)) {}
  template <Spelt T>
  Any(T value) : value_(std::string(spellings(value).at(static_cast<size_t>(value)))) {}

  /// Throws if the value is not, and does not spell, a `T`. Every value converts to a string.
  template <class T>
  T as() const {
    if constexpr (std::same_as<T, bool>) {
      return to_bool();
    } else if constexpr (std::integral<T>) {
      return static_cast<T>(to_integer());
    } else if constexpr (Spelt<T>) {
      return static_cast<T>(index_among(spellings(T())));
    } else if constexpr (std::same_as<T, std::string>) {
      return to_string();
    } else if constexpr (std::same_as<T, AnyMap>) {
      return to_map();
    } else if constexpr (std::same_as<T, std::vector<PropertyName>>) {
      return to_property_names();
    } else {
      return to_list();
    }
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(value_);
  }
  /// Which of the words it spells. Throws, listing them, if it is none.
  size_t index_among(std::span<const std::string_view> words) const;
  const Variant& variant() const { return value_; }

  bool operator==(const Any& other) const;

 private:
  bool to_bool() const;
  int64_t to_integer() const;
  std::string to_string() const;
  std::vector<std::string> to_list() const;
  AnyMap to_map() const;
  std::vector<PropertyName> to_property_names() const;

  Variant value_;
};

}  // namespace ferrule
