#include "config/device_name.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ferrule {
namespace {

constexpr auto kVirtualKinds =
    std::to_array<std::string_view>({"AUTO", "MULTI", "HETERO", "BATCH"});
// Each request has tensors of its own, so a larger number is a slip.
constexpr int64_t kLargestListedCount = 1 << 16;
// Room for hundreds of devices. It bounds the nesting too.
constexpr size_t kLongestDeviceList = 4096;

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Where the list's first item ends.
size_t end_of_item(std::string_view list) {
  size_t end = list.find_first_of(",:");
  while (end < list.size() && list[end] == ':') {
    if (!list.substr(0, end).ends_with("BATCH")) return std::string_view::npos;
    end = list.find_first_of(",:", end + 1);
  }
  return end;
}

ListedDevice parse_listed_device(std::string_view kind, std::string_view text) {
  ListedDevice device{.is_excluded = text.starts_with('-')};
  require(!device.is_excluded || kind == "AUTO", "only AUTO can exclude a device, as '{}' does",
          text);
  std::string_view name = text.substr(device.is_excluded ? 1 : 0);
  const bool has_own_list = name.find(':') != std::string_view::npos;
  if (name.ends_with(')') && (kind == "BATCH" || !has_own_list)) {
    const size_t bracket = name.rfind('(');
    require(bracket != std::string_view::npos, "the brackets in '{}' do not match", text);
    const std::string_view digits = trim(name.substr(bracket + 1, name.size() - bracket - 2));
    if (is_number(digits) && digits.size() < 10) device.count = std::stoll(std::string(digits));
    require(device.count > 0 && device.count <= kLargestListedCount,
            "the number in '{}' must be from 1 to {}", text, kLargestListedCount);
    require(kind != "HETERO" && !device.is_excluded, "'{}' cannot have a number here", text);
    name = trim(name.substr(0, bracket));
  }
  require(has_own_list || name.find_first_of("()") == std::string_view::npos,
          "the brackets in '{}' do not match", text);
  require(!name.empty(), "a device's name is missing");
  device.name = name;
  return device;
}

}  // namespace

bool is_virtual(std::string_view device) {
  return std::ranges::count(kVirtualKinds, device.substr(0, device.find(':'))) > 0;
}

bool is_known_name(std::string_view device) {
  const std::string_view kind = kind_of(device);
  if (kind != "GPU" && kind != "NPU") return device == kind && (kind == "CPU" || is_virtual(kind));
  return device == kind ||
         (device[kind.size()] == '.' && is_number(device.substr(kind.size() + 1)));
}

std::vector<ListedDevice> parse_device_list(std::string_view kind, std::string_view list) {
  require(!trim(list).empty(), "the list of devices is empty");
  require(list.size() <= kLongestDeviceList, "the list of devices is past the limit of {} bytes",
          kLongestDeviceList);
  std::vector<ListedDevice> devices;
  for (size_t end = 0; end != std::string_view::npos; list.remove_prefix(end + 1)) {
    end = end_of_item(list);
    devices.push_back(parse_listed_device(kind, trim(list.substr(0, end))));
  }
  require(kind != "BATCH" || devices.size() == 1, "BATCH takes one device, not {}", devices.size());
  return devices;
}

}  // namespace ferrule
