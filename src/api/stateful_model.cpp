#include "api/stateful_model.hpp"

#include <map>
#include <mutex>

#include "api/known_operators.hpp"
#include "api/model_internals.hpp"
#include "api/ports.hpp"
#include "api/stateful_runner.hpp"

namespace ferrule {
namespace {

/// The model, and beside it the parts that give its variables their initial values. Those run only
/// after a reset, since one may be as costly as the keys and values of all that an encoder made.
class StatefulExecutable final : public Executable {
 public:
  StatefulExecutable(Target target, std::shared_ptr<const ModelSource> source, DevicePorts ports,
                     NodeDevices affinities, std::unique_ptr<Executable> model)
      : target_(std::move(target)),
        source_(std::move(source)),
        ports_(std::move(ports)),
        affinities_(std::move(affinities)),
        model_(std::move(model)) {}

  std::unique_ptr<Runner> create_runner() override {
    return std::make_unique<StatefulRunner>(
        ports_, model_->create_runner(), [this](const std::vector<bool>& are_reset) {
          const std::lock_guard lock(mutex_);
          std::unique_ptr<Executable>& initializer = initializers_[are_reset];
          if (!initializer) initializer = compile_initializer(are_reset);
          return initializer->create_runner();
        });
  }
  Settings settings() const override { return model_->settings(); }
  void set_property(const PropertyEntry& entry) override { model_->set_property(entry); }

 private:
  std::unique_ptr<Executable> compile_initializer(const std::vector<bool>& are_reset) const {
    std::vector<Port> inputs(ports_.inputs.begin(), ports_.inputs.end() - std::ssize(are_reset)),
        outputs;
    for (size_t i = 0; i < are_reset.size(); ++i) {
      (are_reset[i] ? outputs : inputs).push_back(ports_.variables[i].read);
    }
    return target_.compile(
        std::make_shared<const TracedModel>(source_, inputs, outputs, affinities_));
  }

  Target target_;
  std::shared_ptr<const ModelSource> source_;
  DevicePorts ports_;
  NodeDevices affinities_;
  std::unique_ptr<Executable> model_;
  std::mutex mutex_;
  std::map<std::vector<bool>, std::unique_ptr<Executable>> initializers_;
};

}  // namespace

DevicePorts::DevicePorts(const ModelSource& source, std::vector<Port> own_inputs,
                         std::vector<Port> own_outputs)
    : variables(onnx::openvino::find_variables(source.definition(), own_outputs)),
      inputs(std::move(own_inputs)),
      outputs(std::move(own_outputs)) {
  for (const StateVariable& variable : variables) {
    const auto port_for = [&](const std::string& value) {
      return Port(value, variable.read.get_element_type(), variable.read.get_partial_shape());
    };
    inputs.push_back(port_for(variable.supplied));
    if (!variable.assigned.empty()) outputs.push_back(port_for(variable.assigned));
  }
}

std::unique_ptr<Executable> compile_with_state(const Target& target, const Model& model) {
  const std::shared_ptr<const ModelSource>& source = ModelInternals::source(model);
  DevicePorts ports(*source, model.inputs(), model.outputs());
  require_known_operators(*source, Ports{ports.outputs}.names());
  NodeDevices affinities = model.get_affinities();
  std::unique_ptr<Executable> executable = target.compile(
      std::make_shared<const TracedModel>(source, ports.inputs, ports.outputs, affinities));
  if (ports.variables.empty()) return executable;
  return std::make_unique<StatefulExecutable>(target, source, std::move(ports),
                                              std::move(affinities), std::move(executable));
}

}  // namespace ferrule
