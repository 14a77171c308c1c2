#include "runtime/device.hpp"

namespace ferrule {

std::string DeviceRegistry::name_of(const std::string& kind, size_t number, size_t count) {
  return count == 1 ? kind : fmt::format("{}.{}", kind, number);
}

const DeviceRegistry::Devices& DeviceRegistry::of_kind(const std::string& kind) {
  const std::lock_guard lock(mutex_);
  Devices& devices = devices_[kind];
  if (devices.empty()) devices = factories_.at(kind)(*this);
  return devices;
}

std::vector<std::string> DeviceRegistry::names() {
  std::vector<std::string> names;
  for (const auto& [kind, factory] : factories_) {
    try {
      const size_t count = of_kind(kind).size();
      for (size_t number = 0; number < count; ++number)
        names.push_back(name_of(kind, number, count));
    } catch (const Error&) {
      continue;  // `get` says why there is none
    }
  }
  return names;
}

Device& DeviceRegistry::get(const std::string& name) {
  const std::string kind = name.substr(0, name.find('.'));
  if (factories_.contains(kind)) {
    const Devices* devices = concerning(name + " is not available", [&] { return &of_kind(kind); });
    for (size_t number = 0; number < devices->size(); ++number) {
      if (name == kind || name == fmt::format("{}.{}", kind, number)) return *(*devices)[number];
    }
  }
  fail("unknown device '{}'; available: {}", name, join(names()));
}

}  // namespace ferrule
