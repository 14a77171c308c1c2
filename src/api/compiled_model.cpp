#include "api/compiled_model_state.hpp"
#include "config/property_table.hpp"

namespace ferrule {

Settings CompiledModel::State::settings() const {
  Settings settings = executable->settings();
  settings.settle(model_name.name(), model.get_metadata().name, "model");
  settings.settle(loaded_from_cache.name(), is_from_cache, "cache");
  for (const std::string& remark : remarks) settings.remark(remark);
  for (const std::string& warning : warnings) settings.warn(warning);
  config.report_skipped(settings);
  return settings;
}

const CompiledModel::State& CompiledModel::state() const {
  require(state_ != nullptr, "the compiled model is an empty handle");
  return *state_;
}

const Model& CompiledModel::model() const { return state().model; }

const Port& CompiledModel::input(std::string_view name) const {
  return inputs()[state().inputs().index_of(name)];
}

const Port& CompiledModel::output(std::string_view name) const {
  return outputs()[state().outputs().index_of(name)];
}

Any CompiledModel::get_property(const std::string& key) const {
  return state().settings().look_up(key, false);
}

void CompiledModel::set_property(const AnyMap& properties) {
  std::vector<PropertyEntry> entries;
  for (const auto& [key, value] : properties) {
    const std::string& name = entries.emplace_back(parse_setting(key, value)).first;
    get_property(name);  // which throws unless one of the devices has it
    require(find_property(name).stays_writable, "{} cannot change once the model is compiled",
            name);
  }
  for (const PropertyEntry& entry : entries) state().executable->set_property(entry);
}

std::string CompiledModel::explain() const { return state().settings().explain(); }

std::shared_ptr<Model> CompiledModel::get_runtime_model() const {
  const Settings settings = state().settings();
  NodeDevices devices = settings.node_devices();
  const std::string everywhere = join(settings.get(execution_devices), ",");
  for (const Operation& operation : model().get_ops()) devices.emplace(operation.name, everywhere);
  auto placed = std::make_shared<Model>(model());
  placed->set_affinities(devices);
  return placed;
}

}  // namespace ferrule
