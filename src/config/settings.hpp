#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ferrule/properties.hpp"

namespace ferrule {

/// One device's properties, each with its origin: first what the user asked for, and then, once the
/// device has settled them, what is in force.
class Settings {
 public:
  /// The defaults.
  explicit Settings(std::string device);

  /// From the user; later ones win. `entry` is from `parse_setting`.
  void give(const PropertyEntry& entry, const std::string& origin);
  /// From the device. If the user asked for something else, `obstacle` says why that cannot be.
  void settle(std::string_view key, const Any& value, std::string origin,
              std::string_view obstacle = {});
  /// A sentence for the explanation; a warning is about something that was asked for and not done.
  void remark(std::string sentence) { remarks_.push_back(std::move(sentence)); }
  void warn(std::string sentence) { warnings_.push_back(std::move(sentence)); }

  template <class T>
  T get(const ReadOnlyProperty<T>& property) const {
    return look_up(property.name(), false).template as<T>();
  }
  bool is_given(std::string_view key) const;
  /// None unless the user gave it.
  template <class T>
  std::optional<T> given(const Property<T>& property) const {
    return is_given(property.name()) ? std::optional(get(property)) : std::nullopt;
  }
  /// Any key, as a user spells it. `is_open` tells whether settings can still be changed.
  Any look_up(std::string_view key, bool is_open) const;

  std::string explain() const;
  /// Writes to stderr what LOG_LEVEL asks for.
  void log() const;

 private:
  struct Entry {
    std::string key;
    Any value;
    std::string origin;
    bool is_given = false;
  };

  Entry& entry_for(std::string_view key);

  std::string device_;
  std::vector<Entry> entries_;
  std::vector<std::string> remarks_;
  std::vector<std::string> warnings_;
};

}  // namespace ferrule
