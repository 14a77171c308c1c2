#include "config.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "ferrule/error.hpp"
#include "ferrule/properties.hpp"

namespace ferrule::cli {

std::string section_of(const std::string& device) { return device.substr(0, device.find(':')); }

bool is_virtual(const std::string& device) {
  const std::vector<PropertyDescription> table = describe_properties();
  const auto list = std::ranges::find(table, device::priorities.name(), &PropertyDescription::key);
  return std::ranges::count(list->devices, section_of(device)) > 0;
}

AnyMap make_config(const std::string& file, const std::string& device, AnyMap settings) {
  if (file.empty()) return settings;
  AnyMap config = load_config(file);
  // Plain entries follow an export to any device, but only a device's own outrank the file.
  config.insert(settings.begin(), settings.end());
  if (!settings.empty()) config.insert(device::properties(section_of(device), std::move(settings)));
  return config;
}

AnyMap parse_settings(const std::vector<std::string>& arguments) {
  AnyMap settings;
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) throw Error(fmt::format("'{}' is not KEY=VALUE", argument));
    settings[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  return settings;
}

AnyMap hint_setting(const std::string& hint) {
  using enum hint::PerformanceMode;
  if (hint.empty() || hint == "none") return {};
  if (hint == "tput") return {hint::performance_mode(THROUGHPUT)};
  if (hint == "ctput") return {hint::performance_mode(CUMULATIVE_THROUGHPUT)};
  return {hint::performance_mode(Any(hint).as<hint::PerformanceMode>())};
}

}  // namespace ferrule::cli
