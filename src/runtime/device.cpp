#include "runtime/device.hpp"

namespace ferrule {

std::vector<std::string> DeviceRegistry::names() const {
  std::vector<std::string> names;
  names.reserve(factories_.size());
  for (const auto& [name, factory] : factories_) names.push_back(name);
  return names;
}

Device& DeviceRegistry::get(const std::string& name) {
  if (!factories_.contains(name)) fail("unknown device '{}'; available: {}", name, join(names()));
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Device>& device = devices_[name];
  if (!device) device = factories_.at(name)(*this);
  return *device;
}

}  // namespace ferrule
