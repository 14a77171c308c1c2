#include "devices/virtual/virtual_device.hpp"

#include <algorithm>

#include "config/device_name.hpp"

namespace ferrule {
namespace {

bool is_excluded(const std::string& name, const std::vector<ListedDevice>& list) {
  return std::ranges::any_of(
      list, [&](const ListedDevice& item) { return item.is_excluded && covers(item.name, name); });
}

}  // namespace

void VirtualDevice::describe(Settings& settings) const {
  settings.settle(device::full_name.name(), std::string(kind_of(settings.device())), "device");
}

NodeDevices VirtualDevice::query(const TracedModel& model, const Config& config) const {
  NodeDevices placed;
  for (const Member& member : members(config)) placed.merge(member.query(model));
  return placed;
}

Forecast VirtualDevice::forecast(const ModelCost& cost, const Config& config) const {
  std::vector<Forecast> forecasts;
  for (const Member& member : members(config)) forecasts.push_back(member.forecast(cost));
  return std::ranges::min(forecasts, {}, &Forecast::latency);
}

std::vector<ListedDevice> VirtualDevice::list_of(const Config& config) const {
  const Settings settings = config.settings();
  const std::string_view kind = kind_of(config.device());
  const std::string text = settings.get(device::priorities);
  try {
    const bool is_bare = text.empty() && config.device() == kind;
    if (is_bare && kind == "AUTO") return {};
    require(!is_bare, "it needs a list of devices, as in {}:{}", kind,
            kind == "BATCH" ? "GPU(8)" : "GPU,CPU");
    std::vector<ListedDevice> list = parse_device_list(kind, text);
    for (const ListedDevice& item : list) {
      require(!item.is_excluded || (is_known_name(item.name) && !is_virtual(item.name)),
              "'-{}' excludes no hardware", item.name);
    }
    return list;
  } catch (const Error& error) {
    fail("{}: {}; available: {}", config.device(), error.what(), join(registry_.names()));
  }
}

bool VirtualDevice::names_a_device(const std::vector<ListedDevice>& list) {
  return !std::ranges::all_of(list, &ListedDevice::is_excluded);
}

std::vector<std::string> VirtualDevice::kinds_under(const Config& config) const {
  const std::vector<ListedDevice> list = list_of(config);
  std::vector<std::string> kinds;
  if (!names_a_device(list)) kinds = registry_.hardware_kinds();
  for (const ListedDevice& item : list) {
    if (item.is_excluded) continue;
    kinds.emplace_back(kind_of(item.name));
    if (is_virtual(item.name))
      std::ranges::copy(kinds_under(config.for_device(item.name)), std::back_inserter(kinds));
  }
  erase_if(kinds, [&](const std::string& kind) {
    return std::ranges::any_of(
        list, [&](const ListedDevice& item) { return item.is_excluded && item.name == kind; });
  });
  return kinds;
}

std::vector<Member> VirtualDevice::members(const Config& config) const {
  return members(config, [&](const std::string& kind) {
    return kind == "CPU" ||
           (registry_.may_have(kind) && std::ranges::count(registry_.names(), kind, kind_of) > 0);
  });
}

std::vector<Member> VirtualDevice::members(
    const Config& config, const std::function<bool(const std::string& kind)>& is_wanted) const {
  std::vector<ListedDevice> list = list_of(config);
  const std::vector<std::string> kinds = kinds_under(config);
  if (!names_a_device(list)) {
    for (const std::string& kind : kinds) {
      if (is_wanted(kind)) list.push_back({kind});
    }
  }
  const std::string_view kind = kind_of(config.device());
  std::vector<Member> members;
  const auto add = [&](Target target, int64_t count) {
    if (is_excluded(target.name(), list)) return;
    require(std::ranges::count(members, target.name(), &Member::name) == 0, "{} is listed twice",
            target.name());
    members.push_back({std::move(target), count});
  };
  for (const ListedDevice& item : list) {
    if (item.is_excluded) continue;
    concerning(config.device(), [&] {
      Target first = registry_.open(item.name, config);
      if (first.name() == item.name || item.name != kind_of(item.name) ||
          (kind != "AUTO" && kind != "MULTI"))
        return add(std::move(first), item.count);
      for (const std::string& name : registry_.names_of(item.name))
        add(registry_.open(name, config), item.count);
    });
  }
  if (members.empty())
    fail("{}: no device is left; available: {}", config.device(), join(registry_.names()));
  config.require_takers(kinds);
  // A bad setting is an error, not a reason to fall back.
  for (const Member& member : members) member.describe();
  return members;
}

}  // namespace ferrule
