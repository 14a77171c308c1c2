#include "config/config.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/property_table.hpp"

namespace ferrule {
namespace {

constexpr auto kKindsOfDevice =
    std::to_array<std::string_view>({"CPU", "GPU", "NPU", "AUTO", "MULTI", "HETERO", "BATCH"});
constexpr const char* kSetProperty = "set_property";

// The only GPU is called "GPU", and is also "GPU.0".
bool is_covered(const std::string& device, const std::string& section) {
  return section.empty() || section == device || section == kind_of(device) ||
         section == device + ".0";
}

std::string parse_section_name(std::string_view name) {
  std::string device = to_upper(trim(name));
  const std::string_view kind = kind_of(device);
  const bool has_number =
      device.size() > kind.size() + 1 &&
      device.find_first_not_of("0123456789", kind.size() + 1) == std::string::npos;
  if (std::ranges::count(kKindsOfDevice, device) > 0 ||
      ((kind == "GPU" || kind == "NPU") && has_number))
    return device;
  require(
      std::ranges::count(property_table(), device, &PropertyRow::key) == 0,
      "{0} is a property, not a device: put it in a section, as in {{\"CPU\": {{\"{0}\": ...}}}}",
      device);
  fail("unknown section '{}'; did you mean {}?", name, nearest(device, kKindsOfDevice));
}

AnyMap with_upper_case_keys(const AnyMap& map) {
  AnyMap result;
  for (const auto& [key, value] : map) {
    require(result.emplace(to_upper(trim(key)), value).second,
            "'{}' is given twice, in different letter cases", key);
  }
  return result;
}

}  // namespace

Config Config::from_environment() {
  constexpr const char* variable = "FERRULE_LOG_LEVEL";
  Config config;
  if (const char* level = std::getenv(variable); level != nullptr && *level != '\0') {
    concerning(variable, [&] { config.add_section("", variable, {{log::level.name(), level}}); });
  }
  return config;
}

void Config::add_section(const std::string& device, const std::string& origin,
                         const AnyMap& settings) {
  Section section{device, origin, {}};
  for (const auto& [key, value] : settings) {
    if (!device.empty()) find_property(key).require_for(device);
    require(section.settings.insert(parse_setting(key, value)).second,
            "'{}' is given twice, in different letter cases", key);
  }
  sections_.push_back(std::move(section));
}

void Config::add_sections(const std::string& source, const Any& by_device) {
  // In the map's order "GPU" comes before "GPU.1", which therefore wins.
  for (const auto& [name, settings] :
       concerning(source, [&] { return with_upper_case_keys(by_device.as<AnyMap>()); })) {
    const std::string device =
        concerning(source, [&, &name = name] { return parse_section_name(name); });
    const std::string origin = fmt::format("{} section {}", source, device);
    const AnyMap entries =
        concerning(origin, [&, &settings = settings] { return settings.as<AnyMap>(); });
    try {
      concerning(origin, [&] { add_section(device, origin, entries); });
    } catch (const Error& error) {
      // One file may serve machines with other devices, and other runtimes' keys for them.
      if (device == "CPU") throw;
      sections_.push_back({device, origin, {}, error.what()});
    }
  }
}

void Config::add_set_property(const std::string& device, const AnyMap& properties) {
  add_section(device, kSetProperty, properties);
  // What this replaces is forgotten.
  for (const auto& [key, value] : sections_.back().settings) {
    for (Section& earlier : std::span(sections_).first(sections_.size() - 1)) {
      if (device.empty() || earlier.device == device) earlier.settings.erase(key);
    }
  }
  erase_if(sections_, [](const Section& section) { return section.settings.empty(); });
}

void Config::add_compile_argument(const AnyMap& config, const std::string& device) {
  const std::string nested = device::properties.name();
  AnyMap plain, sections, for_one_device;
  for (const auto& [key, value] : config) {
    const std::string name = to_upper(key);
    if (name == kLoadedConfig || name == nested) {
      require(sections.emplace(name, value).second,
              "'{}' is given twice, in different letter cases", key);
    } else if (name.starts_with(nested + "_")) {
      for_one_device[key.substr(nested.size() + 1)] = value;
    } else {
      plain[key] = value;
    }
  }
  add_section(device, "compile argument", plain);
  if (sections.contains(kLoadedConfig)) add_sections("load_config", sections[kLoadedConfig]);
  if (sections.contains(nested)) add_sections(nested, sections[nested]);
  add_sections(nested, for_one_device);
}

void Config::add(const Config& stronger) {
  sections_.insert(sections_.end(), stronger.sections_.begin(), stronger.sections_.end());
}

Settings Config::for_device(const std::string& device) const {
  Settings settings(device);
  for (const Section& section : sections_) {
    if (is_covered(device, section.device)) {
      require(section.problem.empty(), "{}", section.problem);
      for (const auto& entry : section.settings) {
        if (find_property(entry.first).is_for(device)) settings.give(entry, section.origin);
      }
    } else if (section.origin != kSetProperty) {
      settings.warn(fmt::format("Skipped {}: that device is not in use.", section.origin));
    }
  }
  return settings;
}

}  // namespace ferrule
