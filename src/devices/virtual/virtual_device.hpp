#pragma once

#include <string>
#include <vector>

#include "config/device_name.hpp"
#include "runtime/device.hpp"

namespace ferrule {

/// A device in a virtual device's list.
struct Member : Target {
  /// What stood in brackets after it, or 0.
  int64_t count = 0;
};

/// What AUTO, MULTI, HETERO and BATCH share: a list of other devices.
class VirtualDevice : public Device {
 public:
  explicit VirtualDevice(DeviceRegistry& registry) : registry_(registry) {}

  void describe(Settings& settings) const override;
  /// Gives each node to the first member that can run it.
  NodeDevices query(const TracedModel& model, const Config& config) const override;
  /// That of the quickest member.
  Forecast forecast(const ModelCost& cost, const Config& config) const override;

 protected:
  /// In the user's order; never none. Throws for a bad list, an absent device, a bad section of a
  /// member's, or a key that none of them has. Under AUTO and MULTI, "GPU" stands for every GPU.
  std::vector<Member> members(const Config& config) const;
  /// The same, but if the list names no device, they are those of the kinds that `is_wanted`.
  std::vector<Member> members(const Config& config,
                              const std::function<bool(const std::string& kind)>& is_wanted) const;
  /// As the user wrote it.
  std::vector<ListedDevice> list_of(const Config& config) const;
  static bool names_a_device(const std::vector<ListedDevice>& list);
  /// At any depth, and without looking for them.
  std::vector<std::string> kinds_under(const Config& config) const;

  DeviceRegistry& registry_;
};

}  // namespace ferrule
