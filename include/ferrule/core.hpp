#pragma once

#include <cstddef>
#include <filesystem>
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

inline constexpr const char* kDefaultDevice = "CPU";

FERRULE_API std::string_view get_version();

/// Reads models and compiles them for devices. Safe to use from many threads.
class FERRULE_API Core {
 public:
  Core();

  /// Reads an ONNX file, and any external data that it names beside it.
  std::shared_ptr<Model> read_model(const std::filesystem::path& path) const;
  /// Reads ONNX from memory, which may be freed afterwards. External data needs `data_folder`.
  std::shared_ptr<Model> read_model(std::span<const std::byte> bytes,
                                    const std::filesystem::path& data_folder = {}) const;

  CompiledModel compile_model(const std::shared_ptr<const Model>& model,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;
  CompiledModel compile_model(const std::filesystem::path& path,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;
  CompiledModel compile_model(std::span<const std::byte> bytes,
                              const std::string& device = kDefaultDevice,
                              const AnyMap& config = {}) const;

  std::vector<std::string> get_available_devices() const;
  Any get_property(const std::string& device, const std::string& key) const;

 private:
  std::shared_ptr<DeviceRegistry> devices_;
};

}  // namespace ferrule
