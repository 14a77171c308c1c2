#include "api/compiled_model_state.hpp"

namespace ferrule {

const CompiledModel::State& CompiledModel::state() const {
  require(state_ != nullptr, "the compiled model is an empty handle");
  return *state_;
}

const Model& CompiledModel::model() const { return state().model; }

Any CompiledModel::get_property(const std::string& key) const {
  return state().settings.look_up(key, false);
}

std::string CompiledModel::explain() const { return state().settings.explain(); }

}  // namespace ferrule
