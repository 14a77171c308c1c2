#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ferrule/properties.hpp"

namespace ferrule {

/// From the names of a model's nodes to those of devices.
using NodeDevices = std::map<std::string, std::string>;

/// One device's properties, each with its origin: first what the user asked for, and then, once the
/// device has settled them, what is in force. A virtual device's hold those of its members too.
class Settings {
 public:
  /// The defaults. Without a sink, the log is stderr.
  explicit Settings(std::string device, log::Sink sink = {});

  const std::string& device() const { return device_; }

  /// From the user; later ones win. `entry` is from `parse_setting`. A virtual device may be given
  /// its members' keys.
  void give(const PropertyEntry& entry, const std::string& origin);
  /// From the device. If the user asked for something else, `obstacle` says why that cannot be.
  void settle(std::string_view key, const Any& value, std::string origin,
              std::string_view obstacle = {});
  /// A sentence for the explanation; a warning is about something that was asked for and not done.
  void remark(std::string sentence) { remarks_.push_back(std::move(sentence)); }
  void warn(std::string sentence) { warnings_.push_back(std::move(sentence)); }

  /// Adds a device that this virtual one uses, unless it is there already. It then counts for
  /// DEVICE_PROPERTIES, EXECUTION_DEVICES, the explanation, and the keys that only it has.
  void add_member(Settings member);
  const std::vector<Settings>& members() const { return members_; }
  /// Where each node runs, if this device or a member divides the model. Otherwise it is empty.
  NodeDevices node_devices() const;
  void place_nodes(NodeDevices devices) { node_devices_ = std::move(devices); }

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
  /// Any key, as a user spells it. `is_open` tells whether settings can still be changed. A key
  /// that only members have gives their value or, if they differ, a map from each to its own.
  Any look_up(std::string_view key, bool is_open) const;
  /// The same, for a key as the table spells it. None if neither it nor a member has the key.
  std::optional<Any> find(std::string_view key) const;

  std::string explain() const;
  /// Logs what each device's LOG_LEVEL asks for.
  void log() const;
  /// Logs something that happens after compiling, if LOG_LEVEL asks for it.
  void log(log::Level level, const std::string& sentence) const;

 private:
  struct Entry {
    std::string key;
    Any value;
    std::string origin;
    bool is_given = false;
  };
  struct Line {
    log::Level level;
    std::string text;
  };

  Entry& entry_for(std::string_view key);
  AnyMap values() const;
  std::vector<Line> lines() const;
  void write(const std::vector<Line>& lines) const;

  std::string device_;
  log::Sink sink_;
  std::vector<Entry> entries_;
  AnyMap passed_on_;
  std::vector<std::string> remarks_;
  std::vector<std::string> warnings_;
  std::vector<Settings> members_;
  NodeDevices node_devices_;
};

}  // namespace ferrule
