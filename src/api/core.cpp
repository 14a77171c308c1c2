#include "ferrule/core.hpp"

#include "api/compiled_model_state.hpp"
#include "api/ports.hpp"
#include "config/properties.hpp"
#include "devices/cpu/device.hpp"
#include "formats/onnx/onnx.hpp"
#include "passes/optimize.hpp"

namespace ferrule {

std::string_view get_version() { return FERRULE_VERSION; }

Core::Core()
    : devices_(std::make_shared<DeviceRegistry>(std::map<std::string, DeviceRegistry::Factory>{
          {"CPU", [](DeviceRegistry&) { return cpu::make_device(); }},
      })) {}

std::shared_ptr<Model> Core::read_model(const std::filesystem::path& path) const {
  return std::make_shared<Model>(onnx::make_source(onnx::read(path)));
}

std::shared_ptr<Model> Core::read_model(std::span<const std::byte> bytes,
                                        const std::filesystem::path& data_folder) const {
  return std::make_shared<Model>(onnx::make_source(onnx::read(bytes, data_folder)));
}

CompiledModel Core::compile_model(const std::shared_ptr<const Model>& model,
                                  const std::string& device, const AnyMap& config) const {
  require(model != nullptr, "there is no model to compile");
  Device& target = devices_->get(device);
  const auto graph =
      optimize(*model->source_->lower(model->inputs(), Ports{model->outputs()}.names()));
  return CompiledModel(std::make_shared<const CompiledModel::State>(
      CompiledModel::State{*model, target.compile(*graph, config)}));
}

CompiledModel Core::compile_model(const std::filesystem::path& path, const std::string& device,
                                  const AnyMap& config) const {
  return compile_model(read_model(path), device, config);
}

CompiledModel Core::compile_model(std::span<const std::byte> bytes, const std::string& device,
                                  const AnyMap& config) const {
  return compile_model(read_model(bytes), device, config);
}

std::vector<std::string> Core::get_available_devices() const { return devices_->names(); }

Any Core::get_property(const std::string& device, const std::string& key) const {
  return look_up_property(devices_->get(device).properties(), key);
}

}  // namespace ferrule
