#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// name = hardware | virtual [":" item {"," item}]
// item = ["-"] name ["(" count ")"]
// BATCH has one item. Under another device, the list of AUTO, MULTI or HETERO takes all the rest.
namespace ferrule {

/// "GPU" for "GPU.1", and "AUTO" for "AUTO:GPU,CPU".
inline std::string_view kind_of(std::string_view device) {
  return device.substr(0, device.find_first_of(".:"));
}

/// Whether a section or an exclusion of this name is about the device. "GPU" is about every GPU,
/// and the only one is "GPU.0" too.
inline bool covers(const std::string& name, const std::string& device) {
  return name == device || name == kind_of(device) || name == device + ".0";
}

bool is_virtual(std::string_view device);
/// "CPU", "GPU.1" or "AUTO", whether or not it is present.
bool is_known_name(std::string_view device);

struct ListedDevice {
  std::string name;
  bool is_excluded = false;
  /// MULTI's requests or BATCH's size; 0 if it is not given.
  int64_t count = 0;
};

/// The list of a virtual device of this kind. Throws if it is empty or malformed.
std::vector<ListedDevice> parse_device_list(std::string_view kind, std::string_view list);

}  // namespace ferrule
