#include "devices/hetero/device.hpp"

#include "devices/hetero/pipeline_program.hpp"
#include "runtime/interpreter.hpp"

namespace ferrule::hetero {
namespace {

class HeteroExecutable final : public Executable {
 public:
  HeteroExecutable(std::shared_ptr<Splitter> splitter, std::shared_ptr<Executable> whole)
      : splitter_(std::move(splitter)), whole_(std::move(whole)) {}

  std::unique_ptr<Runner> create_runner() override { return whole_->create_runner(); }
  Settings settings() const override { return splitter_->settings(); }
  void set_property(const PropertyEntry& entry) override { splitter_->set_property(entry); }

 private:
  std::shared_ptr<Splitter> splitter_;
  std::shared_ptr<Executable> whole_;
};

class HeteroDevice final : public VirtualDevice {
 public:
  using VirtualDevice::VirtualDevice;

  NodeDevices query(const TracedModel& model, const Config& config) const override {
    // A model that cannot run has no placement, only nodes that some device supports.
    NodeDevices supported = VirtualDevice::query(model, config);
    if (supported.size() < model.operations().size()) return supported;
    return Splitter(model, members(config), config.settings()).rehearse(model.graph());
  }

  std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) override {
    const auto splitter = std::make_shared<Splitter>(*model, members(config), config.settings());
    Pipeline pipeline = splitter->compile(model->graph());
    if (!model->is_staged() && pipeline.parts.size() == 1)
      return std::make_unique<HeteroExecutable>(splitter, pipeline.parts.front().executable);

    std::unique_ptr<Program> program = make_program(splitter, std::move(pipeline));
    if (model->is_staged()) {
      program =
          interpret(model->script(), model->inputs(), model->opening().trace, std::move(program));
    }
    return std::make_unique<HeteroExecutable>(splitter, make_executable(std::move(program)));
  }
};

}  // namespace

std::unique_ptr<Device> make_device(DeviceRegistry& registry) {
  return std::make_unique<HeteroDevice>(registry);
}

}  // namespace ferrule::hetero
