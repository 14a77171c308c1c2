#include "bench/read_back.hpp"

#include <algorithm>

#include "bench/log.hpp"
#include "config.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

AnyMap members_in(const AnyMap& properties) {
  const auto found = properties.find(device::properties.name());
  return found == properties.end() ? AnyMap() : found->second.as<AnyMap>();
}

void list_streams(const AnyMap& properties, std::vector<std::string>& phrases) {
  if (const auto streams = properties.find(num_streams.name()); streams != properties.end()) {
    phrases.push_back(fmt::format("{} streams for {}", streams->second.as<int64_t>(),
                                  properties.at(execution_devices.name()).as<std::string>()));
  }
  for (const auto& [name, own] : members_in(properties)) list_streams(own.as<AnyMap>(), phrases);
}

}  // namespace

AnyMap properties_of(const CompiledModel& compiled) {
  AnyMap properties;
  for (const PropertyName& key : compiled.get_property(supported_properties)) {
    if (key != supported_properties) properties[key] = compiled.get_property(key);
  }
  return properties;
}

Fields as_fields(const AnyMap& properties) {
  Fields fields;
  for (const auto& [key, value] : properties) fields.emplace_back(key, value.as<std::string>());
  return fields;
}

void log_properties(const AnyMap& properties, size_t depth) {
  const std::string indent(2 * depth, ' ');
  for (const auto& [key, value] : as_fields(properties)) {
    if (key != device::properties) log_info("{}{}: {}", indent, key, value);
  }
  for (const auto& [name, own] : members_in(properties)) {
    log_info("{}{}:", indent, name);
    log_properties(own.as<AnyMap>(), depth + 1);
  }
}

std::map<std::string, Fields> as_config(const std::string& device, const AnyMap& properties) {
  const std::vector<PropertyDescription> table = describe_properties();
  Fields settings = as_fields(properties);
  erase_if(settings, [&](const auto& property) {
    const auto row = std::ranges::find(table, property.first, &PropertyDescription::key);
    return row == table.end() || !row->is_writable;
  });
  std::map<std::string, Fields> sections{{section_of(device), settings}};
  for (const auto& [name, own] : members_in(properties))
    sections.merge(as_config(name, own.as<AnyMap>()));
  return sections;
}

std::string describe_streams(const CompiledModel& compiled) {
  std::vector<std::string> phrases;
  list_streams(properties_of(compiled), phrases);
  return join(phrases, ", ");
}

}  // namespace ferrule::cli
