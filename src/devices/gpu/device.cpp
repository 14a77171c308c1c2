#include "devices/gpu/device.hpp"

#include <algorithm>

#include "base/system/file_writing.hpp"
#include "devices/gpu/backend.hpp"
#include "devices/gpu/dialect.hpp"
#include "devices/gpu/drivers.hpp"
#include "devices/gpu/hints.hpp"
#include "devices/gpu/kernel_cache.hpp"
#include "runtime/hardware_device.hpp"

namespace ferrule::gpu {
namespace {

std::optional<CacheFolder> open_cache_folder(Settings& settings) {
  const std::string given = settings.get(cache_dir);
  if (given.empty()) return {};
  CacheFolder folder(given, settings.get(cache_size_limit));
  try {
    prepare_folder(folder.path());
  } catch (const Error& error) {
    settings.warn(fmt::format("{}: new kernels cannot be kept in '{}': {}.", cache_dir.name(),
                              given, error.what()));
  }
  return folder;
}

class GpuDevice final : public HardwareDevice {
 public:
  GpuDevice(std::shared_ptr<Driver> driver, size_t count)
      : driver_(std::move(driver)), kernels_(std::make_shared<KernelCache>(driver_)) {
    while (numbers_.size() < count) numbers_.push_back(std::to_string(numbers_.size()));
  }

  void describe(Settings& settings) const override {
    const auto state = [&](auto property, const Any& value) {
      settings.settle(property.name(), value, "device");
    };
    const Limits& limits = driver_->limits();
    std::vector<std::string> capabilities{"FP32"};
    if (limits.has_f16) capabilities.emplace_back("FP16");
    capabilities.emplace_back(device::capability::EXPORT_IMPORT);
    state(available_devices, numbers_);
    state(device::full_name, limits.name);
    state(device::capabilities, capabilities);
    state(device::type, limits.is_integrated ? "integrated" : "discrete");
    state(device::compute_units, limits.compute_units);
    state(device::memory_bytes, limits.memory_bytes);
    state(optimal_batch_size, 1);  // for want of a model
  }

  bool supports_everything() const override { return false; }
  bool supports(const Node& node) const override { return gpu::supports(node); }
  bool supports(element::Type type) const override { return is_supported(type); }

  Forecast forecast(const ModelCost& cost, const Config& /*config*/) const override {
    return gpu::forecast(driver_->limits(), cost);
  }

 private:
  std::unique_ptr<Program> compile_graph(const Graph& graph, const ModelCost& cost,
                                         Settings settings) override {
    const Limits& limits = driver_->limits();
    // A stream's one thread only feeds its queue.
    std::vector<std::shared_ptr<ThreadPool>> pools(choose_queues(limits, cost, settings));
    for (auto& pool : pools) pool = std::make_shared<ThreadPool>(ThreadPool::Seats{allowed_cpus()});
    const Target target{
        .limits = limits,
        .compile = [kernels = kernels_, folder = open_cache_folder(settings)](
                       const std::string& source) { return kernels->get(source, folder); },
        .allows_f16 = choose_precision(limits, suits_halves(graph), settings) == element::f16,
        .library = driver_->open_library()};
    if (target.library) settings.remark(target.library->describe());
    settings.settle(execution_devices.name(), std::vector{settings.device()}, "device");
    return std::make_unique<PlannedProgram>(graph, make_backend(driver_, target), pools,
                                            std::move(settings));
  }

  std::shared_ptr<Driver> driver_;
  std::shared_ptr<KernelCache> kernels_;
  std::vector<std::string> numbers_;  // of all the GPUs
};

}  // namespace

std::vector<std::unique_ptr<Device>> make_devices() {
  const auto drivers = find_drivers(lists_all_kinds());
  std::vector<std::unique_ptr<Device>> devices;
  devices.reserve(drivers.size());
  for (const auto& driver : drivers)
    devices.push_back(std::make_unique<GpuDevice>(driver, drivers.size()));
  return devices;
}

bool may_be_present() {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const auto exists = [&](const char* name) {
    return fs::exists(fs::path("/dev") / name, ignored);
  };
  // Makers that go round the kernel's render nodes: NVIDIA and its Tegra, AMD, Arm, Qualcomm and
  // Vivante; and any under Windows.
  constexpr std::array own_files{"nvidiactl", "nvhost-gpu", "nvgpu",   "kfd",
                                 "mali0",     "kgsl-3d0",   "galcore", "dxg"};
  return lists_all_kinds() || std::ranges::any_of(own_files, exists) ||
         std::ranges::any_of(fs::directory_iterator("/dev/dri", ignored), [](const auto& entry) {
           return entry.path().filename().native().starts_with("renderD");
         });
}

}  // namespace ferrule::gpu
