#include "runtime/device.hpp"

#include "config/device_name.hpp"

namespace ferrule {

Settings Target::describe() const {
  Settings settings = config.settings();
  device->describe(settings);
  return settings;
}

std::string Target::refusals(const TracedModel& model) const {
  return describe_refusals(model, query(model));
}

std::string describe_refusals(const TracedModel& model, const NodeDevices& supported) {
  std::map<std::string, std::vector<std::string>> by_type;
  for (const Operation& operation : model.operations()) {
    if (operation.supported && !supported.contains(operation.name))
      by_type[operation.type].push_back(operation.name);
  }
  std::vector<std::string> parts;
  parts.reserve(by_type.size());
  for (const auto& [type, names] : by_type) {
    parts.push_back(names.size() == 1 ? fmt::format("{} ('{}')", type, names.front())
                                      : fmt::format("{} ('{}' and {} more)", type, names.front(),
                                                    names.size() - 1));
  }
  return join(parts);
}

void DeviceRegistry::add(const std::string& kind, Factory factory, bool (*may_be_present)()) {
  require(devices_[kind].empty(), "{} is in use already", kind);
  kinds_[kind] = {std::move(factory), may_be_present};
}

void DeviceRegistry::add_one(const std::string& kind,
                             std::function<std::unique_ptr<Device>(DeviceRegistry&)> make) {
  add(kind, [make = std::move(make)](DeviceRegistry& registry) {
    Devices only;
    only.push_back(make(registry));
    return only;
  });
}

std::string DeviceRegistry::name_of(const std::string& kind, size_t number, size_t count) {
  return count == 1 ? kind : fmt::format("{}.{}", kind, number);
}

const DeviceRegistry::Devices& DeviceRegistry::of_kind(const std::string& kind) {
  const std::lock_guard lock(mutex_);
  Devices& devices = devices_[kind];
  if (devices.empty()) devices = kinds_.at(kind).make(*this);
  return devices;
}

std::vector<std::string> DeviceRegistry::hardware_kinds() const {
  std::vector<std::string> kinds;
  for (const auto& [kind, ways] : kinds_) {
    if (!is_virtual(kind)) kinds.push_back(kind);
  }
  return kinds;
}

bool DeviceRegistry::may_have(const std::string& kind) const {
  const auto test = kinds_.at(kind).may_be_present;
  return test == nullptr || test();
}

std::vector<std::string> DeviceRegistry::names_of(const std::string& kind) {
  std::vector<std::string> names(of_kind(kind).size());
  for (size_t number = 0; number < names.size(); ++number)
    names[number] = name_of(kind, number, names.size());
  return names;
}

std::vector<std::string> DeviceRegistry::names() {
  std::vector<std::string> names;
  for (const std::string& kind : hardware_kinds()) {
    try {
      for (const std::string& name : names_of(kind)) names.push_back(name);
    } catch (const Error&) {
      continue;  // `open` says why there is none
    }
  }
  return names;
}

Target DeviceRegistry::open(const std::string& name, const Config& above) {
  const std::string kind(kind_of(name));
  if (kinds_.contains(kind)) {
    const Devices* devices = nullptr;
    try {
      devices = &of_kind(kind);
    } catch (const Error& error) {
      fail("{} is not available: {}; available: {}", name, error.what(), join(names()));
    }
    const auto target = [&](size_t number, const std::string& own_name) {
      return Target{{shared_from_this(), (*devices)[number].get()}, above.for_device(own_name)};
    };
    if (is_virtual(name)) return target(0, name);
    for (size_t number = 0; number < devices->size() && !is_virtual(kind); ++number) {
      if (name == kind || name == fmt::format("{}.{}", kind, number))
        return target(number, name_of(kind, number, devices->size()));
    }
  }
  fail("unknown device '{}'; available: {}", name, join(names()));
}

}  // namespace ferrule
