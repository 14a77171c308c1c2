#include "config/settings.hpp"

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "config/property_table.hpp"

namespace ferrule {

Settings::Settings(std::string device) : device_(std::move(device)) {
  for (const PropertyRow& row : property_table()) {
    if (row.is_writable() && row.is_for(device_))
      entries_.push_back({std::string(row.key), row.default_value, "default"});
  }
}

Settings::Entry& Settings::entry_for(std::string_view key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  return found != entries_.end() ? *found : entries_.emplace_back(Entry{std::string(key)});
}

bool Settings::is_given(std::string_view key) const {
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return entry.key == key && entry.is_given; });
}

void Settings::give(const PropertyEntry& entry, const std::string& origin) {
  const auto& [key, value] = entry;
  Entry& current = entry_for(key);
  if (current.is_given && current.value != value) {
    remark(fmt::format("{}: {} from {} overrides {} from {}.", key, value.as<std::string>(), origin,
                       current.value.as<std::string>(), current.origin));
  }
  current = {key, value, origin, true};
}

void Settings::settle(std::string_view key, const Any& value, std::string origin,
                      std::string_view obstacle) {
  Entry& entry = entry_for(key);
  if (entry.is_given && entry.value == value) return;
  if (entry.is_given && !obstacle.empty()) {
    warn(fmt::format("{}: {} asked for {}, but {}.", key, entry.origin,
                     entry.value.as<std::string>(), obstacle));
    origin = entry.origin + ", adjusted";
  }
  entry.value = value;
  entry.origin = std::move(origin);
}

Any Settings::look_up(std::string_view key, bool is_open) const {
  const PropertyRow& row = find_property(key);
  row.require_for(device_);
  const std::string_view name = row.key;
  if (name == supported_properties.name()) {
    AnyMap access{{std::string(name), "RO"}};
    for (const Entry& entry : entries_) {
      access[entry.key] = is_open && find_property(entry.key).is_writable() ? "RW" : "RO";
    }
    return access;
  }
  const auto found = std::ranges::find(entries_, name, &Entry::key);
  require(found != entries_.end(), "{} is a property of {}", name,
          is_open ? "a compiled model" : "a device: ask the Core");
  return found->value;
}

std::string Settings::explain() const {
  std::string text = device_ + "\n";
  for (const Entry& entry : entries_) {
    // A model's name could hold anything, so it is quoted and escaped.
    const auto value = entry.value.as<std::string>();
    text += fmt::format("  {:<32}  {:<10}  ({})\n", entry.key,
                        entry.key == model_name.name() ? fmt::format("{:?}", value) : value,
                        entry.origin);
  }
  for (const auto* sentences : {&remarks_, &warnings_}) {
    for (const std::string& sentence : *sentences) text += sentence + "\n";
  }
  return text;
}

void Settings::log() const {
  const log::Level level = get(log::level);
  if (level >= log::Level::INFO) {
    std::fputs(("ferrule: compiled for " + explain()).c_str(), stderr);
  } else if (level == log::Level::WARNING) {
    for (const std::string& warning : warnings_)
      std::fputs(("ferrule: " + warning + "\n").c_str(), stderr);
  }
}

}  // namespace ferrule
