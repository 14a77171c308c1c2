#include "devices/batch/device.hpp"

#include "devices/batch/batching.hpp"
#include "devices/virtual/virtual_device.hpp"

namespace ferrule::batch {
namespace {

// Nobody has asked to wait, so a batch is whatever has gathered while the device was busy.
constexpr int64_t kImplicitTimeout = 0;

class ExplicitBatching final : public Batching {
 public:
  ExplicitBatching(const SharedModel& model, const Member& member, const Settings& own)
      : Batching(model, member, member.count, own), own_(own) {}

  Settings settings() const override {
    Settings settings = own_;
    settings.settle(optimal_batch_size.name(), 1, "the size in force");
    describe(settings);
    settings.add_member(targets_settings());
    return settings;
  }

 private:
  Settings own_;
};

class BatchDevice final : public VirtualDevice {
 public:
  using VirtualDevice::VirtualDevice;

  std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) override {
    Member member = members(config).front();
    member.config.suggest(hint::allow_auto_batching(false), "BATCH");
    return std::make_unique<ExplicitBatching>(model, member, config.settings());
  }
};

/// It reads back as the device itself.
class ImplicitBatching final : public Batching {
 public:
  using Batching::Batching;

  Settings settings() const override {
    Settings settings = targets_settings();
    describe(settings);
    return settings;
  }
};

class ImplicitlyBatchingDevice final : public Device {
 public:
  explicit ImplicitlyBatchingDevice(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  void describe(Settings& settings) const override {
    device_->describe(settings);
    if (!settings.is_given(auto_batch_timeout.name()))
      settings.settle(auto_batch_timeout.name(), kImplicitTimeout, "default");
  }
  NodeDevices query(const TracedModel& model, const Config& config) const override {
    return device_->query(model, config);
  }
  Forecast forecast(const ModelCost& cost, const Config& config) const override {
    return device_->forecast(cost, config);
  }
  bool supports_everything() const override { return device_->supports_everything(); }
  bool supports(const Node& node) const override { return device_->supports(node); }
  bool supports(element::Type type) const override { return device_->supports(type); }

  std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) override {
    Target target{device_, config};
    const Settings asked = config.settings();
    // What has no script is a part of HETERO's, or has been batched already.
    const bool batches = model->has_script() && asked.get(hint::allow_auto_batching) &&
                         asked.get(hint::performance_mode) != hint::PerformanceMode::LATENCY;
    target.config.suggest(auto_batch_timeout(kImplicitTimeout), "default");
    if (!batches) return target.compile(model);
    return std::make_unique<ImplicitBatching>(model, target, 0, target.config.settings());
  }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace

std::unique_ptr<Device> make_device(DeviceRegistry& registry) {
  return std::make_unique<BatchDevice>(registry);
}

DeviceRegistry::Devices with_implicit_batching(DeviceRegistry::Devices devices) {
  for (auto& device : devices)
    device = std::make_unique<ImplicitlyBatchingDevice>(std::move(device));
  return devices;
}

}  // namespace ferrule::batch
