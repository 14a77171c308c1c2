#include "config/settings.hpp"

#include <algorithm>
#include <cstdio>

#include "base/error.hpp"
#include "config/property_table.hpp"
#include "ferrule/printable.hpp"

namespace ferrule {

Settings::Settings(std::string device, log::Sink sink)
    : device_(std::move(device)), sink_(std::move(sink)) {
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
  if (!find_property(key).is_for(device_)) {
    if (is_virtual(device_)) passed_on_[key] = value;
    return;
  }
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

void Settings::add_member(Settings member) {
  if (std::ranges::count(members_, member.device_, &Settings::device_) > 0) return;
  members_.push_back(std::move(member));
  std::vector<std::string> hardware;
  for (const Settings& each : members_) {
    for (const std::string& name : each.get(execution_devices)) {
      if (std::ranges::count(hardware, name) == 0) hardware.push_back(name);
    }
  }
  settle(execution_devices.name(), hardware, "device");
}

NodeDevices Settings::node_devices() const {
  NodeDevices devices = node_devices_;
  for (const Settings& member : members_) devices.merge(member.node_devices());
  return devices;
}

AnyMap Settings::values() const {
  AnyMap values, of_members;
  for (const Entry& entry : entries_) values[entry.key] = entry.value;
  for (const Settings& member : members_) of_members[member.device_] = member.values();
  if (!members_.empty()) values[device::properties.name()] = of_members;
  return values;
}

std::optional<Any> Settings::find(std::string_view key) const {
  const auto own = std::ranges::find(entries_, key, &Entry::key);
  if (own != entries_.end()) return own->value;
  if (members_.empty()) return std::nullopt;
  if (key == device::properties.name()) return values().at(std::string(key));
  AnyMap answers;
  for (const Settings& member : members_) {
    if (const auto value = member.find(key)) answers[member.device_] = *value;
  }
  if (answers.empty()) return std::nullopt;
  const Any& first = answers.begin()->second;
  const auto agrees = [&](const auto& answer) { return answer.second == first; };
  return std::ranges::all_of(answers, agrees) ? first : answers;
}

Any Settings::look_up(std::string_view key, bool is_open) const {
  const PropertyRow& row = find_property(key);
  const std::string name(row.key);
  if (name == supported_properties) {
    AnyMap access{{name, "RO"}};
    for (const auto& [own, value] : values()) {
      const PropertyRow& listed = find_property(own);
      access[own] = (is_open ? listed.is_writable() : listed.stays_writable) ? "RW" : "RO";
    }
    return access;
  }
  if (const auto value = find(name)) return *value;
  if (is_open && passed_on_.contains(name)) return passed_on_.at(name);
  row.require_for(device_);
  fail("{} is a property of {}", name, is_open ? "a compiled model" : "a device: ask the Core");
}

std::vector<Settings::Line> Settings::lines() const {
  std::vector<Line> lines{{log::Level::INFO, device_}};
  for (const Entry& entry : entries_) {
    // A model's name could hold anything, so it is quoted.
    const auto value = entry.value.as<std::string>();
    lines.push_back(
        {log::Level::INFO,
         fmt::format("  {:<32}  {:<10}  ({})", entry.key,
                     entry.key == model_name ? fmt::format("{:?}", value) : value, entry.origin)});
  }
  for (const std::string& sentence : remarks_) lines.push_back({log::Level::INFO, sentence});
  for (const std::string& sentence : warnings_) lines.push_back({log::Level::WARNING, sentence});
  for (const Settings& member : members_) {
    for (const Line& line : member.lines()) lines.push_back({line.level, "    " + line.text});
  }
  return lines;
}

std::string Settings::explain() const {
  std::string text;
  for (const Line& line : lines()) text += printable(line.text) + "\n";
  return text;
}

void Settings::write(const std::vector<Line>& lines) const {
  std::string text = "ferrule: ";
  for (const Line& line : lines) {
    const std::string shown = printable(line.text);
    if (sink_) sink_(line.level, shown);
    text += shown + "\n";
  }
  if (!sink_) std::fputs(text.c_str(), stderr);
}

void Settings::log() const {
  if (get(log::level) >= log::Level::INFO) {
    std::vector<Line> all = lines();
    all.front().text.insert(0, "compiled for ");
    return write(all);
  }
  for (const std::string& warning : warnings_) log(log::Level::WARNING, warning);
  for (const Settings& member : members_) member.log();
}

void Settings::log(log::Level level, const std::string& sentence) const {
  if (get(log::level) >= level) write({{level, sentence}});
}

}  // namespace ferrule
