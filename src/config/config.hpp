#pragma once

#include <string>
#include <vector>

#include "config/settings.hpp"

namespace ferrule {

/// Settings that a user gave together, as an export keeps them.
struct GivenSection {
  /// A higher one wins.
  int64_t rank = 0;
  std::string device;  // empty for all
  /// The virtual devices in whose sections it stands.
  std::vector<std::string> scope;
  AnyMap settings;
};

/// All that a user has said, for any devices, from the weakest source to the strongest: an export,
/// the environment, `set_property`, a compile argument, a `load_config` section, DEVICE_PROPERTIES,
/// and DEVICE_PROPERTIES_<device>. What is used has been checked.
///
/// A virtual device passes on what it is given. Within a source, a device's own section beats what
/// is passed on to it.
class Config {
 public:
  /// With what FERRULE_LOG_LEVEL says.
  static Config from_environment();

  /// An empty `device` stands for all.
  void add_set_property(const std::string& device, const AnyMap& properties);
  /// Its plain entries are for `device`. If that is hardware, they must be its properties.
  void add_compile_argument(const AnyMap& config, const std::string& device = "");
  void add(const Config& stronger);
  /// Throws, and adds nothing, if a setting is invalid.
  void add_exported(const GivenSection& section);
  /// What is about the model, and not about this process or the devices that it has.
  std::vector<GivenSection> for_export() const;
  void set_log_sink(log::Sink sink) { sink_ = std::move(sink); }

  /// The same for a device: at the top, or under the virtual one that this is for.
  Config for_device(const std::string& name) const;
  const std::string& device() const { return path_.back(); }
  /// What was given for all devices is left out if this one has no such property.
  Settings settings() const;

  /// A virtual device's choice for itself and those under it, unless the user has made one.
  void suggest(const PropertyEntry& entry, const std::string& origin);
  /// What a virtual device passes on in place of `entry`.
  void translate(const PropertyEntry& entry, const Any& value);
  /// Throws if this virtual device was given a key that is neither its own nor one of these kinds'.
  void require_takers(std::vector<std::string> kinds) const;
  /// Warns of the sections that are for none of the devices in `settings`.
  void report_skipped(Settings& settings) const;

 private:
  enum class Source : uint8_t {
    suggestion,
    exported,
    environment,
    set_property,
    argument,
    loaded,
    device_properties,
    one_devices_properties
  };
  struct Section {
    Source source;
    std::string device;  // empty for all
    std::string origin;
    AnyMap settings;
    /// The virtual devices in whose sections it stands. It counts only under them.
    std::vector<std::string> scope;
    /// Why it is invalid, which matters only if its device is used.
    std::string problem;
    /// Among an export's sections.
    int64_t rank = 0;
  };

  void add_section(Section section, const AnyMap& settings);
  void add_sections(const Section& outer, const Any& by_device);
  void add_virtual_section(const Section& section, const AnyMap& settings);
  /// Where on the path a section's device is: before it if that is all, and past it if nowhere.
  int64_t depth_of(const std::string& section) const;
  /// The weakest first.
  std::vector<const Section*> sections_in_force() const;

  std::vector<Section> sections_;
  /// The device that this is for, after the virtual ones that it is under.
  std::vector<std::string> path_;
  log::Sink sink_;
};

}  // namespace ferrule
