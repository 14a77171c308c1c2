#pragma once

#include <cstddef>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/any.hpp"
#include "ferrule/compiled_model.hpp"
#include "ferrule/export.hpp"
#include "ferrule/model.hpp"

namespace ferrule {

class DeviceRegistry;

inline constexpr const char* kDefaultDevice = "AUTO";

struct Version {
  std::string buildNumber;  // NOLINT(readability-identifier-naming): as OpenVINO spells it
  std::string description;
  int major, minor, patch;
};

FERRULE_API std::string_view get_version();
/// The ONNX operators that Ferrule runs, sorted and spelt as in `Operation::type`.
FERRULE_API std::vector<std::string> get_supported_operators();

/// Reads models and compiles them for devices. Safe to use from many threads.
class FERRULE_API Core {
 public:
  Core();

  /// A handle to the same devices and defaults. The models that it compiles log to `sink` in place
  /// of stderr, as LOG_LEVEL asks: from any thread, and for as long as they live.
  Core with_log_sink(log::Sink sink) const;

  /// Reads an ONNX file, and any external data that it names beside it; or the .xml of an OpenVINO
  /// IR, and the .bin of the same name.
  std::shared_ptr<Model> read_model(const std::filesystem::path& path) const;
  /// For an IR whose .bin has another name. An empty path is none.
  std::shared_ptr<Model> read_model(const std::filesystem::path& path,
                                    const std::filesystem::path& weights) const;
  /// Reads ONNX from memory, which may be freed afterwards. External data needs `data_folder`.
  std::shared_ptr<Model> read_model(std::span<const std::byte> bytes,
                                    const std::filesystem::path& data_folder = {}) const;
  /// The same as OpenVINO spells it. `weights` has the bytes of an IR's .bin, which are copied.
  /// ONNX holds its own, and takes an empty handle.
  std::shared_ptr<Model> read_model(const std::string& bytes, const Tensor& weights) const;

  CompiledModel compile_model(const std::shared_ptr<const Model>& model,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;
  CompiledModel compile_model(const std::filesystem::path& path,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;
  CompiledModel compile_model(std::span<const std::byte> bytes,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;
  CompiledModel compile_model(const std::string& bytes, const Tensor& weights,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const {
    return compile_model(read_model(bytes, weights), device, config);
  }
  /// On the default device.
  CompiledModel compile_model(const auto& model, const std::same_as<AnyMap> auto& config) const {
    return compile_model(model, kDefaultDevice, config);
  }
  /// With the config as typed keys: `hint::performance_mode(hint::PerformanceMode::THROUGHPUT)`.
  CompiledModel compile_model(const auto& model, const std::string& device,
                              const std::same_as<PropertyEntry> auto& first,
                              const std::same_as<PropertyEntry> auto&... rest) const {
    return compile_model(model, device, AnyMap{first, rest...});
  }
  CompiledModel compile_model(const auto& model, const std::same_as<PropertyEntry> auto& first,
                              const std::same_as<PropertyEntry> auto&... rest) const {
    return compile_model(model, kDefaultDevice, AnyMap{first, rest...});
  }

  /// Compiles what `export_model` wrote, which may be freed or overwritten afterwards. Its settings
  /// count where this device can honour them and no others are given. A stream is left at its end.
  CompiledModel import_model(std::istream& stream, const std::string& device = kDefaultDevice,
                             const AnyMap& config = {}) const;
  CompiledModel import_model(const std::filesystem::path& path,
                             const std::string& device = kDefaultDevice,
                             const AnyMap& config = {}) const;
  CompiledModel import_model(std::span<const std::byte> bytes,
                             const std::string& device = kDefaultDevice,
                             const AnyMap& config = {}) const;
  CompiledModel import_model(const Tensor& bytes, const std::string& device = kDefaultDevice,
                             const AnyMap& config = {}) const;
  CompiledModel import_model(auto&& exported, const std::string& device,
                             const std::same_as<PropertyEntry> auto& first,
                             const std::same_as<PropertyEntry> auto&... rest) const {
    return import_model(exported, device, AnyMap{first, rest...});
  }

  /// From the name of each node that the device can run to the hardware that would.
  std::map<std::string, std::string> query_model(const std::shared_ptr<const Model>& model,
                                                 const std::string& device,
                                                 const AnyMap& config = {}) const;

  std::vector<std::string> get_available_devices() const;
  /// For each device that the name mentions. All are parts of one library.
  std::map<std::string, Version> get_versions(const std::string& device) const;

  /// Defaults for the models that are compiled from now on, for one device or, with none named, for
  /// all. If any entry is refused, it throws and nothing changes.
  void set_property(const std::string& device, const AnyMap& properties);
  void set_property(const AnyMap& properties) { set_property("", properties); }
  void set_property(const std::same_as<PropertyEntry> auto&... entries) {
    set_property("", AnyMap{entries...});
  }
  void set_property(const std::string& device, const std::same_as<PropertyEntry> auto& first,
                    const std::same_as<PropertyEntry> auto&... rest) {
    set_property(device, AnyMap{first, rest...});
  }
  /// A fact about the device, or what `set_property` gave, or else the default. What a hint makes
  /// of them depends on the model: ask the compiled model for that.
  Any get_property(const std::string& device, const std::string& key) const;
  template <class T>
  T get_property(const std::string& device, const ReadOnlyProperty<T>& property) const {
    return get_property(device, property.name()).template as<T>();
  }

 private:
  /// For Ferrule's own tests, which add devices.
  friend DeviceRegistry& devices_of(const Core& core);

  struct State;
  std::shared_ptr<State> state_;
  log::Sink log_sink_;
};

}  // namespace ferrule
