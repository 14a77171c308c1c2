#pragma once

#include <string>
#include <vector>

#include "config/settings.hpp"

namespace ferrule {

/// All that a user has said, for any devices, from the weakest source to the strongest: the
/// environment, `set_property`, a compile argument, a `load_config` section, DEVICE_PROPERTIES, and
/// DEVICE_PROPERTIES_<device>. What is used has been checked.
class Config {
 public:
  /// With what FERRULE_LOG_LEVEL says.
  static Config from_environment();

  /// An empty `device` stands for all.
  void add_set_property(const std::string& device, const AnyMap& properties);
  /// Its plain entries are refused unless they are properties of `device`, if that is named.
  void add_compile_argument(const AnyMap& config, const std::string& device = "");
  void add(const Config& stronger);

  /// Sections for other devices are reported as skipped. What was given for all devices is left out
  /// if this one has no such property.
  Settings for_device(const std::string& device) const;

 private:
  struct Section {
    std::string device;  // empty for all
    std::string origin;
    AnyMap settings;
    /// Why it is invalid, which matters only if its device is used.
    std::string problem;
  };

  void add_section(const std::string& device, const std::string& origin, const AnyMap& settings);
  void add_sections(const std::string& source, const Any& by_device);

  std::vector<Section> sections_;
};

}  // namespace ferrule
