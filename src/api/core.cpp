#include "ferrule/core.hpp"

#include "api/compiled_model_state.hpp"
#include "api/ports.hpp"
#include "api/support.hpp"
#include "devices/cpu/device.hpp"
#include "devices/gpu/device.hpp"
#include "formats/onnx/onnx.hpp"
#include "passes/optimize.hpp"
#include "runtime/interpreter.hpp"

namespace ferrule {

std::string_view get_version() { return FERRULE_VERSION; }

std::vector<std::string> get_supported_operators() { return onnx::supported_operators(); }

struct Core::State {
  DeviceRegistry devices{{
      {"CPU",
       [](DeviceRegistry&) {
         DeviceRegistry::Devices only;
         only.push_back(cpu::make_device());
         return only;
       }},
      {"GPU", [](DeviceRegistry&) { return gpu::make_devices(); }},
  }};
  std::mutex mutex;
  Config defaults;  // from `set_property`

  Config config() {
    Config config = Config::from_environment();
    const std::lock_guard lock(mutex);
    config.add(defaults);
    return config;
  }

  Settings describe(const std::string& device, const Config& config) {
    const Device& found = devices.get(device);
    Settings settings = config.for_device(device);
    found.describe(settings);
    return settings;
  }
};

Core::Core() : state_(std::make_shared<State>()) {}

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
  Device& target = state_->devices.get(device);
  Config whole = state_->config();
  whole.add_compile_argument(config, device);
  require_known_operators(*model->source_, Ports{model->outputs()}.names());
  require_support(target, device, *model, *model->source_);
  Script script =
      model->source_->script(Ports{model->inputs()}.names(), Ports{model->outputs()}.names());
  const Opening opening = Tracer::trace_opening(script, model->inputs(), model->outputs());
  const auto graph = optimize(*opening.trace.graph);
  ModelCost cost = ModelCost::of(*graph);
  if (!opening.is_whole) cost.is_nominal = cost.is_partial = true;
  std::unique_ptr<Program> program = target.compile(*graph, cost, whole);
  if (!opening.is_whole) {
    program = interpret(std::move(script), model->inputs(), opening.trace, std::move(program));
  }

  Settings settings = program->settings();
  settings.settle(model_name.name(), model->get_metadata().name, "model");
  settings.log();
  return CompiledModel(std::make_shared<const CompiledModel::State>(
      CompiledModel::State{*model, std::move(program), std::move(settings)}));
}

CompiledModel Core::compile_model(const std::filesystem::path& path, const std::string& device,
                                  const AnyMap& config) const {
  return compile_model(read_model(path), device, config);
}

CompiledModel Core::compile_model(std::span<const std::byte> bytes, const std::string& device,
                                  const AnyMap& config) const {
  return compile_model(read_model(bytes), device, config);
}

std::map<std::string, std::string> Core::query_model(const std::shared_ptr<const Model>& model,
                                                     const std::string& device,
                                                     const AnyMap& config) const {
  require(model != nullptr, "there is no model to query");
  const Device& target = state_->devices.get(device);
  Config given;  // no setting changes the answer, but a bad one is an error
  given.add_compile_argument(config, device);
  given.for_device(device);
  std::map<std::string, std::string> supported;
  for (const Operation& operation : operations_on(target, *model, *model->source_)) {
    if (operation.supported) supported.emplace(operation.name, device);
  }
  return supported;
}

std::vector<std::string> Core::get_available_devices() const { return state_->devices.names(); }

void Core::set_property(const std::string& device, const AnyMap& properties) {
  const std::lock_guard lock(state_->mutex);
  // Other devices than the CPU are not woken to be asked about what is for all.
  const std::string asked = device.empty() ? "CPU" : device;
  state_->devices.get(asked);
  Config changed = state_->defaults;
  changed.add_set_property(device, properties);
  state_->describe(asked, changed);  // which throws if the device refuses
  state_->defaults = std::move(changed);
}

Any Core::get_property(const std::string& device, const std::string& key) const {
  return state_->describe(device, state_->config()).look_up(key, true);
}

}  // namespace ferrule
