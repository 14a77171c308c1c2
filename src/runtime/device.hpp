#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "runtime/executable.hpp"
#include "runtime/hint_heuristic.hpp"
#include "runtime/traced_model.hpp"

namespace ferrule {

/// All that the rest of Ferrule knows of a kind of hardware, or of a way to combine several. Each
/// `config` is for this device.
class Device {
 public:
  virtual ~Device() = default;
  /// Adds the facts about the device. Throws if it can never honour a setting.
  virtual void describe(Settings& settings) const = 0;
  /// The nodes that it can run, each with the hardware that would.
  virtual NodeDevices query(const TracedModel& model, const Config& config) const = 0;
  /// With the inputs and outputs in the host's memory.
  virtual Forecast forecast(const ModelCost& cost, const Config& config) const = 0;
  virtual std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) = 0;

  /// It runs every core operator, and models that are cut into stages. A device that does not can
  /// compile only whole graphs, of nodes and types that it supports.
  virtual bool supports_everything() const { return true; }
  virtual bool supports(const Node& /*node*/) const { return true; }
  virtual bool supports(element::Type /*type*/) const { return true; }
};

/// A device with what the user has said to it. It may outlive the Core.
struct Target {
  std::shared_ptr<Device> device;
  Config config;

  /// Such as "CPU", "GPU.1" or "BATCH:GPU(4)".
  const std::string& name() const { return config.device(); }
  /// What was asked for, and the facts about the device.
  Settings describe() const;
  NodeDevices query(const TracedModel& model) const { return device->query(model, config); }
  /// As `describe_refusals` puts them.
  std::string refusals(const TracedModel& model) const;
  Forecast forecast(const ModelCost& cost) const { return device->forecast(cost, config); }
  std::unique_ptr<Executable> compile(const SharedModel& model) const {
    return device->compile(model, config);
  }
};

/// The nodes that are not among the supported, as "Det ('d1' and 2 more), If ('branch')", or
/// nothing.
std::string describe_refusals(const TracedModel& model, const NodeDevices& supported);

/// The devices of one Core. Those of a kind are made when one of them is first asked for.
class DeviceRegistry : public std::enable_shared_from_this<DeviceRegistry> {
 public:
  using Devices = std::vector<std::unique_ptr<Device>>;
  /// Makes all the devices of a kind, or throws and says why there is none. A virtual device keeps
  /// the registry, to reach the devices under it by name.
  using Factory = std::function<Devices(DeviceRegistry&)>;

  /// In place of any that the kind had. Kinds are added before any device is opened.
  /// `may_be_present` is a quick test that loads no driver.
  void add(const std::string& kind, Factory factory, bool (*may_be_present)() = nullptr);
  /// For a kind that has one device.
  void add_one(const std::string& kind,
               std::function<std::unique_ptr<Device>(DeviceRegistry&)> make);

  /// "GPU" for the only one of its kind, and otherwise "GPU.0", "GPU.1" and so on.
  static std::string name_of(const std::string& kind, size_t number, size_t count);

  /// Without looking for any device.
  std::vector<std::string> hardware_kinds() const;
  bool may_have(const std::string& kind) const;
  /// Throws, and says why, if there is none.
  std::vector<std::string> names_of(const std::string& kind);
  /// Of the hardware that is present, which takes looking for every kind.
  std::vector<std::string> names();
  /// "GPU" and "GPU.0" are the same. `above` is the user's config, or that of a virtual device.
  Target open(const std::string& name, const Config& above);

 private:
  const Devices& of_kind(const std::string& kind);

  struct Kind {
    Factory make;
    bool (*may_be_present)();
  };

  std::recursive_mutex mutex_;
  std::map<std::string, Kind> kinds_;
  std::map<std::string, Devices> devices_;
};

}  // namespace ferrule
