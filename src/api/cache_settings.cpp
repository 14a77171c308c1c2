#include "api/cache_settings.hpp"

#include <algorithm>

#include "base/system/build_id.hpp"
#include "config/device_name.hpp"
#include "config/property_table.hpp"

namespace ferrule {
namespace {

// The settings of each piece of hardware that the config's device may use.
void add_hardware(const Config& config, const DeviceRegistry& devices,
                  std::vector<Settings>& found) {
  Settings settings = config.settings();
  if (!is_virtual(config.device())) return found.push_back(std::move(settings));
  const std::string text = settings.get(device::priorities);
  std::vector<ListedDevice> list;
  if (!text.empty()) list = parse_device_list(kind_of(config.device()), text);
  if (std::ranges::all_of(list, &ListedDevice::is_excluded)) {
    for (const std::string& kind : devices.hardware_kinds()) {
      if (devices.may_have(kind) && std::ranges::count(list, kind, &ListedDevice::name) == 0)
        list.push_back({kind});
    }
  }
  for (const ListedDevice& item : list) {
    const bool is_known = find_property(cache_dir.name()).is_for(item.name);
    try {
      if (is_known && !item.is_excluded) add_hardware(config.for_device(item.name), devices, found);
    } catch (const Error&) {
      continue;  // compiling reports it, if that device is used
    }
  }
}

std::vector<Settings> hardware_under(const Config& config, const DeviceRegistry& devices) try {
  std::vector<Settings> found;
  add_hardware(config, devices, found);
  return found;
} catch (const Error&) {
  return {};  // compiling says more of what is wrong
}

}  // namespace

std::optional<CacheFolder> find_cache_folder(const Config& config, const DeviceRegistry& devices) {
  for (const Settings& settings : hardware_under(config, devices)) {
    if (const std::string folder = settings.get(cache_dir); !folder.empty())
      return CacheFolder(folder, settings.get(cache_size_limit));
  }
  return std::nullopt;
}

AnyMap cache_circumstances(const Config& config, DeviceRegistry& devices) {
  AnyMap arithmetic;
  for (const Settings& settings : hardware_under(config, devices)) {
    AnyMap values;
    for (const char* key : {hint::execution_mode.name(), hint::inference_precision.name(),
                            cpu_instruction_set.name()}) {
      if (settings.is_given(key) || key == hint::execution_mode) values[key] = *settings.find(key);
    }
    arithmetic[settings.device()] = values;
  }
  const Settings cpu = devices.open("CPU", {}).describe();
  return {
      {"build", build_id()},
      {"hardware", fmt::format("{}, {}", cpu.get(device::full_name), cpu.get(cpu_instruction_set))},
      {"devices", arithmetic}};
}

}  // namespace ferrule
