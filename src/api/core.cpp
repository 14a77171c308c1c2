#include "ferrule/core.hpp"

#include "api/compiled_model_state.hpp"
#include "api/exports.hpp"
#include "api/stateful_model.hpp"
#include "base/tensor_access.hpp"
#include "config/device_name.hpp"
#include "devices/auto/device.hpp"
#include "devices/batch/device.hpp"
#include "devices/cpu/device.hpp"
#include "devices/gpu/device.hpp"
#include "devices/hetero/device.hpp"
#include "formats/ir/ir.hpp"
#include "formats/onnx/onnx.hpp"

namespace ferrule {
namespace {

std::shared_ptr<Model> model_of(ModelBuilder definition) {
  return std::make_shared<Model>(onnx::make_source(std::move(definition)));
}

// The model cache relies on every file that is read being in the log.
std::shared_ptr<Model> read_model_file(const std::filesystem::path& path, FileLog& files) {
  if (is_export(path)) return read_export(path, files);
  return model_of(ir::is_ir(path) ? ir::read(path, {}, files) : onnx::read(path, files));
}

}  // namespace

std::string_view get_version() { return FERRULE_VERSION; }

std::vector<std::string> get_supported_operators() { return onnx::supported_operators(); }

struct Core::State {
  State() {
    devices->add_one("CPU", [](DeviceRegistry&) { return cpu::make_device(); });
    devices->add(
        "GPU", [](DeviceRegistry&) { return batch::with_implicit_batching(gpu::make_devices()); },
        gpu::may_be_present);
    add_auto_and_multi(*devices);
    devices->add_one("HETERO", hetero::make_device);
    devices->add_one("BATCH", batch::make_device);
  }

  std::shared_ptr<DeviceRegistry> devices = std::make_shared<DeviceRegistry>();
  std::mutex mutex;
  Config defaults;  // from `set_property`

  Config config() {
    Config config = Config::from_environment();
    const std::lock_guard lock(mutex);
    config.add(defaults);
    return config;
  }

  Config config_for(const std::string& device, const AnyMap& argument, const log::Sink& sink) {
    devices->open(device, {});  // a mistake in the name comes before those in its settings
    Config whole = config();
    whole.add_compile_argument(argument, device);
    whole.set_log_sink(sink);
    return whole;
  }

  CompiledModel compile(const ModelInput& input, const std::string& device, const AnyMap& argument,
                        const log::Sink& sink) {
    const auto compiled = std::make_shared<const CompiledModel::State>(CompiledModel::State{
        compile_input(input, *devices, device, config_for(device, argument, sink))});
    compiled->settings().log();
    return CompiledModel(compiled);
  }

  Settings describe(const std::string& device, const Config& config) const {
    require(!is_virtual(device) || device == kind_of(device),
            "a Core's properties are for {}, not for '{}'; its list is the property {}",
            kind_of(device), device, device::priorities.name());
    return devices->open(device, config).describe();
  }
};

Core::Core() : state_(std::make_shared<State>()) {}

DeviceRegistry& devices_of(const Core& core) { return *core.state_->devices; }

Core Core::with_log_sink(log::Sink sink) const {
  Core handle = *this;
  handle.log_sink_ = std::move(sink);
  return handle;
}

std::shared_ptr<Model> Core::read_model(const std::filesystem::path& path) const {
  FileLog files;
  return read_model_file(path, files);
}

std::shared_ptr<Model> Core::read_model(const std::filesystem::path& path,
                                        const std::filesystem::path& weights) const {
  if (weights.empty()) return read_model(path);
  require(ir::is_ir(path), "only the .xml of an IR has its weights apart, but the model is '{}'",
          path.string());
  FileLog files;
  return model_of(ir::read(path, weights, files));
}

std::shared_ptr<Model> Core::read_model(std::span<const std::byte> bytes,
                                        const std::filesystem::path& data_folder) const {
  if (is_export(bytes)) return read_export(bytes);
  return model_of(ir::is_ir(bytes) ? ir::read(bytes, {}) : onnx::read(bytes, data_folder));
}

std::shared_ptr<Model> Core::read_model(const std::string& bytes, const Tensor& weights) const {
  const Bytes text = std::as_bytes(std::span(bytes));
  if (!weights || weights.get_size() == 0) return read_model(text);
  require(ir::is_ir(text), "an ONNX model holds its own weights: give an empty Tensor for them");
  return model_of(ir::read(text, bytes_of(continuous(weights))));
}

CompiledModel Core::compile_model(const std::shared_ptr<const Model>& model,
                                  const std::string& device, const AnyMap& config) const {
  require(model != nullptr, "there is no model to compile");
  return state_->compile({{}, [&](FileLog&) { return model; }}, device, config, log_sink_);
}

CompiledModel Core::compile_model(const std::filesystem::path& path, const std::string& device,
                                  const AnyMap& config) const {
  const auto read = [&](FileLog& files) { return read_model_file(path, files); };
  return state_->compile({path, read}, device, config, log_sink_);
}

CompiledModel Core::compile_model(std::span<const std::byte> bytes, const std::string& device,
                                  const AnyMap& config) const {
  const auto read = [&](FileLog&) { return read_model(bytes); };
  return state_->compile({bytes, read}, device, config, log_sink_);
}

CompiledModel Core::import_model(std::istream& stream, const std::string& device,
                                 const AnyMap& config) const {
  return compile_model(read_export(stream), device, config);
}

CompiledModel Core::import_model(const std::filesystem::path& path, const std::string& device,
                                 const AnyMap& config) const {
  require_export(path);
  return compile_model(path, device, config);
}

CompiledModel Core::import_model(std::span<const std::byte> bytes, const std::string& device,
                                 const AnyMap& config) const {
  require_export(bytes);
  return compile_model(bytes, device, config);
}

CompiledModel Core::import_model(const Tensor& bytes, const std::string& device,
                                 const AnyMap& config) const {
  return import_model(bytes_of(continuous(bytes)), device, config);
}

std::map<std::string, std::string> Core::query_model(const std::shared_ptr<const Model>& model,
                                                     const std::string& device,
                                                     const AnyMap& config) const {
  require(model != nullptr, "there is no model to query");
  const Target target =
      state_->devices->open(device, state_->config_for(device, config, log_sink_));
  target.describe();  // a bad setting is an error, even if it would not change the answer
  const DevicePorts ports(*model->source_, model->inputs(), model->outputs());
  return target.query(TracedModel(model->source_, ports.inputs, ports.outputs, {}));
}

std::vector<std::string> Core::get_available_devices() const { return state_->devices->names(); }

std::map<std::string, Version> Core::get_versions(const std::string& device) const {
  state_->devices->open(device, {});  // which checks the name
  const std::string kind(kind_of(device));
  std::map<std::string, Version> versions{
      {kind, {FERRULE_VERSION, "Ferrule's " + kind + " device", FERRULE_VERSION_NUMBERS}}};
  if (!is_virtual(device) || device == kind) return versions;
  for (const ListedDevice& member : parse_device_list(kind, device.substr(kind.size() + 1))) {
    if (!member.is_excluded) versions.merge(get_versions(member.name));
  }
  return versions;
}

void Core::set_property(const std::string& device, const AnyMap& properties) {
  const std::lock_guard lock(state_->mutex);
  // Other devices than the CPU are not woken to be asked about what is for all.
  const std::string asked = device.empty() ? "CPU" : device;
  state_->describe(asked, {});  // a mistake in the name comes first
  Config changed = state_->defaults;
  changed.add_set_property(device, properties);
  state_->describe(asked, changed);  // which throws if the device refuses
  state_->defaults = std::move(changed);
}

Any Core::get_property(const std::string& device, const std::string& key) const {
  return state_->describe(device.empty() ? "CPU" : device, state_->config()).look_up(key, true);
}

}  // namespace ferrule
