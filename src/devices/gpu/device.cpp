#include "devices/gpu/device.hpp"

#include <cstdlib>

#include "devices/gpu/backend.hpp"
#include "devices/gpu/dialect.hpp"
#include "devices/gpu/kernel_cache.hpp"
#include "devices/gpu/opencl/opencl.hpp"

namespace ferrule::gpu {
namespace {

class GpuDevice final : public Device {
 public:
  GpuDevice(std::shared_ptr<Driver> driver, size_t number, size_t count)
      : driver_(std::move(driver)),
        kernels_(std::make_shared<KernelCache>(driver_)),
        name_(DeviceRegistry::name_of("GPU", number, count)) {}

  void describe(Settings& settings) const override {
    settings.settle(device::full_name.name(), driver_->limits().name, "device");
  }

  bool supports_everything() const override { return false; }
  bool supports(const Node& node) const override { return gpu::supports(node); }
  bool supports(element::Type type) const override { return is_supported(type); }

  std::unique_ptr<Program> compile(const Graph& graph, const ModelCost& /*cost*/,
                                   const Config& config) override {
    Settings settings = config.for_device(name_);
    settings.settle(optimal_number_of_infer_requests.name(), 1, "one for each stream");
    settings.settle(execution_devices.name(), std::vector{name_}, "device");
    const Target target{
        driver_->limits(),
        [kernels = kernels_](const std::string& source) { return kernels->get(source); },
        settings.get(hint::inference_precision) == element::f16};
    const std::vector pools{std::make_shared<ThreadPool>(ThreadPool::Seats(1))};
    return std::make_unique<PlannedProgram>(graph, make_backend(driver_, target), pools,
                                            std::move(settings));
  }

 private:
  std::shared_ptr<Driver> driver_;
  std::shared_ptr<KernelCache> kernels_;
  std::string name_;
};

bool lists_all_kinds() {
  constexpr const char* variable = "FERRULE_OPENCL_DEVICES";
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return false;
  constexpr auto choices = std::to_array<std::string_view>({"gpu", "all"});
  return concerning(variable, [&] { return Any(value).index_among(choices); }) == 1;
}

}  // namespace

std::vector<std::unique_ptr<Device>> make_devices() {
  const auto drivers = opencl::find_devices(lists_all_kinds());
  std::vector<std::unique_ptr<Device>> devices;
  devices.reserve(drivers.size());
  for (const auto& driver : drivers)
    devices.push_back(std::make_unique<GpuDevice>(driver, devices.size(), drivers.size()));
  return devices;
}

}  // namespace ferrule::gpu
