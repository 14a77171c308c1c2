#include "config/config.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"
#include "config/property_table.hpp"

namespace ferrule {
namespace {

constexpr auto kKindsOfDevice =
    std::to_array<std::string_view>({"CPU", "GPU", "NPU", "AUTO", "MULTI", "HETERO", "BATCH"});

// They are about this process, and the devices that it has. From a file, the first two could fill
// or empty a folder of its choice.
constexpr std::array kNeverExported{cache_dir.name(), cache_size_limit.name(), log::level.name(),
                                    device::priorities.name()};

std::string parse_section_name(std::string_view name) {
  std::string device = to_upper(trim(name));
  if (is_known_name(device)) return device;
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

/// A map's plain entries, and those that hold sections.
struct Entries {
  AnyMap plain;
  /// By key: DEVICE_PROPERTIES, and what `load_config` returns.
  AnyMap sections;
  /// By device, from the keys DEVICE_PROPERTIES_<device>.
  AnyMap for_one_device;

  explicit Entries(const AnyMap& map) {
    const std::string nested = device::properties.name();
    for (const auto& [key, value] : map) {
      const std::string name = to_upper(trim(key));
      if (name == kLoadedConfig || name == nested) {
        require(sections.emplace(name, value).second,
                "'{}' is given twice, in different letter cases", key);
      } else if (name.starts_with(nested + "_")) {
        for_one_device[std::string(trim(key).substr(nested.size() + 1))] = value;
      } else {
        plain[key] = value;
      }
    }
  }
};

// While the CPU stands in for AUTO's choice, any device in its list may yet be used.
bool is_awaited(const std::string& section, const Settings& settings) {
  return kind_of(settings.device()) == "AUTO" &&
         settings.get(execution_devices).front().starts_with('(') &&
         settings.get(device::priorities).find(kind_of(section)) != std::string::npos;
}

bool is_in_use(const std::string& section, const Settings& settings) {
  return covers(section, settings.device()) || is_awaited(section, settings) ||
         std::ranges::any_of(settings.members(),
                             [&](const Settings& member) { return is_in_use(section, member); });
}

}  // namespace

Config Config::from_environment() {
  constexpr const char* variable = "FERRULE_LOG_LEVEL";
  Config config;
  if (const char* level = std::getenv(variable); level != nullptr && *level != '\0') {
    concerning(variable, [&] {
      config.add_section({Source::environment, "", variable}, {{log::level.name(), level}});
    });
  }
  return config;
}

void Config::add_section(Section section, const AnyMap& settings) {
  for (const auto& [key, value] : settings) {
    require(section.settings.insert(parse_setting(key, value)).second,
            "'{}' is given twice, in different letter cases", key);
    if (!section.device.empty() && !is_virtual(section.device))
      find_property(key).require_for(section.device);
  }
  sections_.push_back(std::move(section));
}

void Config::add_sections(const Section& outer, const Any& by_device) {
  // In the map's order "GPU" comes before "GPU.1", which therefore wins.
  for (const auto& [name, settings] :
       concerning(outer.origin, [&] { return with_upper_case_keys(by_device.as<AnyMap>()); })) {
    Section section = outer;
    section.device =
        concerning(outer.origin, [&, &name = name] { return parse_section_name(name); });
    section.origin = fmt::format("{} section {}", outer.origin, section.device);
    const AnyMap entries =
        concerning(section.origin, [&, &settings = settings] { return settings.as<AnyMap>(); });
    try {
      if (is_virtual(section.device)) {
        add_virtual_section(section, entries);
      } else {
        concerning(section.origin, [&] { add_section(section, entries); });
      }
    } catch (const Error& error) {
      // One file may serve machines with other devices, and other runtimes' keys for them.
      if (section.device == "CPU") throw;
      section.problem = error.what();
      sections_.push_back(std::move(section));
    }
  }
}

void Config::add_virtual_section(const Section& section, const AnyMap& settings) {
  const Entries entries = concerning(section.origin, [&] {
    Entries sorted(settings);
    require(std::ranges::count(section.scope, section.device) == 0, "it stands within itself");
    add_section(section, sorted.plain);
    return sorted;
  });
  Section inner = section;
  inner.origin += fmt::format(", {}", device::properties.name());
  inner.scope.push_back(section.device);
  for (const auto& [key, by_device] : entries.sections) add_sections(inner, by_device);
  add_sections(inner, entries.for_one_device);
}

void Config::add_set_property(const std::string& device, const AnyMap& properties) {
  add_section({Source::set_property, device, "set_property"}, properties);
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
  const Entries entries(config);
  add_section({Source::argument, device.substr(0, device.find(':')), "compile argument"},
              entries.plain);
  if (entries.sections.contains(kLoadedConfig))
    add_sections({Source::loaded, "", "load_config"}, entries.sections.at(kLoadedConfig));
  if (entries.sections.contains(nested))
    add_sections({Source::device_properties, "", nested}, entries.sections.at(nested));
  add_sections({Source::one_devices_properties, "", nested}, entries.for_one_device);
}

void Config::add(const Config& stronger) {
  sections_.insert(sections_.end(), stronger.sections_.begin(), stronger.sections_.end());
}

void Config::add_exported(const GivenSection& section) {
  for (const auto& [key, value] : section.settings) {
    require(std::ranges::count(kNeverExported, find_property(key).key) == 0,
            "{} cannot come from an export", key);
  }
  add_section({Source::exported, section.device, "export", {}, section.scope, "", section.rank},
              section.settings);
}

std::vector<GivenSection> Config::for_export() const {
  int64_t highest_exported = 0;
  for (const Section& section : sections_)
    highest_exported = std::max(highest_exported, section.rank);
  std::vector<GivenSection> given;
  for (const Section& section : sections_) {
    GivenSection kept{section.rank, section.device, section.scope, section.settings};
    if (section.source != Source::exported)
      kept.rank = highest_exported + static_cast<int64_t>(section.source);
    if (section.source == Source::argument) kept.device.clear();  // for whichever imports it
    for (const char* key : kNeverExported) kept.settings.erase(key);
    if (section.problem.empty() && !kept.settings.empty()) given.push_back(std::move(kept));
  }
  return given;
}

Config Config::for_device(const std::string& name) const {
  require(std::ranges::count(path_, kind_of(name), kind_of) == 0, "{0} cannot be under {0}",
          kind_of(name));
  Config config = *this;
  config.path_.push_back(name);
  return config;
}

int64_t Config::depth_of(const std::string& section) const {
  if (section.empty()) return -1;
  return std::ranges::find_if(path_, [&](const auto& device) { return covers(section, device); }) -
         path_.begin();
}

std::vector<const Config::Section*> Config::sections_in_force() const {
  const auto is_on_path = [&](const std::string& name) {
    return depth_of(name) < std::ssize(path_);
  };
  std::vector<const Section*> sections;
  for (const Section& section : sections_) {
    if (!is_on_path(section.device) || !std::ranges::all_of(section.scope, is_on_path)) continue;
    require(section.problem.empty(), "{}", section.problem);
    sections.push_back(&section);
  }
  std::ranges::stable_sort(sections, {}, [&](const Section* section) {
    return std::tuple(section->source, section->rank, depth_of(section->device),
                      section->scope.size());
  });
  return sections;
}

Settings Config::settings() const {
  Settings settings(device(), sink_);
  for (const Section* section : sections_in_force()) {
    const bool is_own = std::max<int64_t>(depth_of(section->device), 0) == std::ssize(path_) - 1;
    for (const auto& entry : section->settings) {
      if (is_own || entry.first != device::priorities) settings.give(entry, section->origin);
    }
  }
  if (const size_t colon = device().find(':'); colon != std::string::npos)
    settings.give(device::priorities(device().substr(colon + 1)), "device name");
  return settings;
}

void Config::suggest(const PropertyEntry& entry, const std::string& origin) {
  add_section({Source::suggestion, "", origin}, {entry});
}

void Config::translate(const PropertyEntry& entry, const Any& value) {
  for (Section& section : sections_) {
    const auto found = section.settings.find(entry.first);
    if (found != section.settings.end() && found->second == entry.second) found->second = value;
  }
}

void Config::require_takers(std::vector<std::string> kinds) const {
  kinds.emplace(kinds.begin(), kind_of(device()));
  const auto is_taken = [&](const PropertyRow& row) {
    return std::ranges::any_of(kinds, [&](const std::string& kind) { return row.is_for(kind); });
  };
  for (const Section* section : sections_in_force()) {
    // Defaults are for whichever devices a later list names.
    if (section->source < Source::argument || section->device != kinds.front()) continue;
    for (const auto& [key, value] : section->settings) {
      if (is_taken(find_property(key))) continue;
      std::vector<std::string> taken;
      for (const PropertyRow& row : property_table()) {
        if (row.is_writable() && is_taken(row)) taken.emplace_back(row.key);
      }
      fail("{}: {} is not a property of {} or of a device in its list; available: {}",
           section->origin, key, device(), join(taken));
    }
  }
}

void Config::report_skipped(Settings& settings) const {
  const auto is_used = [&](const std::string& name) { return is_in_use(name, settings); };
  for (const Section& section : sections_) {
    if (section.source < Source::loaded) continue;
    if (!is_used(section.device) || !std::ranges::all_of(section.scope, is_used))
      settings.warn(fmt::format("Skipped {}: that device is not in use.", section.origin));
  }
}

}  // namespace ferrule
