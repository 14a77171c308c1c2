#pragma once

#include <span>
#include <string>

#include "config/device_name.hpp"
#include "ferrule/properties.hpp"

namespace ferrule {

/// Everything about one key. Validation, SUPPORTED_PROPERTIES, help and the docs derive from this.
struct PropertyRow {
  struct Values {
    std::string description;
    /// The value in its one stored spelling. Throws, saying what is valid. Null if read-only.
    Any (*parse)(const Any&) = nullptr;
  };

  std::string_view key;
  Values values;
  Any default_value;
  /// Unless it is given, the device works it out for each model.
  bool is_automatic;
  std::string_view help;
  /// The kinds of device that have it.
  std::vector<std::string_view> devices{"CPU", "GPU"};
  /// It can be set on a compiled model too.
  bool stays_writable = false;

  bool is_writable() const { return values.parse != nullptr; }
  bool is_for(std::string_view device) const;
  /// Throws, naming the devices that have it, unless it `is_for` this one.
  void require_for(std::string_view device) const;
};

std::span<const PropertyRow> property_table();

/// In either letter case. Throws, naming the nearest key, if there is none.
const PropertyRow& find_property(std::string_view key);

/// The key and the value as they are stored. Throws, naming the key, unless it can be set to that.
PropertyEntry parse_setting(std::string_view key, const Any& value);

}  // namespace ferrule
