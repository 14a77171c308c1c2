#include "devices/cpu/device.hpp"

#include <hwy/detect_compiler_arch.h>

#include "devices/cpu/batch_slices.hpp"
#include "devices/cpu/placement.hpp"
#include "devices/cpu/planners.hpp"
#include "devices/cpu/precision.hpp"
#include "runtime/hardware_device.hpp"
#include "runtime/planned_program.hpp"

namespace ferrule::cpu {
namespace {

InstructionSet choose_instruction_set(Settings& settings) {
  const std::string wanted = settings.get(cpu_instruction_set);
  std::vector<std::string> names{"AUTO"};
  for (const InstructionSet& set : available_instruction_sets()) {
    if (wanted == "AUTO" || wanted == set.name) {
      settings.settle(cpu_instruction_set.name(), std::string(set.name), "the best of this CPU");
      return set;
    }
    names.emplace_back(set.name);
  }
  fail("{}: this CPU cannot run {}; choose from {}", cpu_instruction_set.name(), wanted,
       join(names));
}

class CpuDevice final : public HardwareDevice {
 public:
  void describe(Settings& settings) const override {
    const auto state = [&](auto property, const Any& value) {
      settings.settle(property.name(), value, "device");
    };
    state(available_devices, std::vector<std::string>{""});
    state(device::full_name, machine_.name);
    state(device::capabilities, std::vector<std::string>{"FP32", "INT16", "INT8", "WINOGRAD",
                                                         device::capability::EXPORT_IMPORT});
    state(device::type, "integrated");
    state(device::architecture, HWY_ARCH_X86 ? "intel64" : "arm64");
    state(device::max_threads, machine_.within_limits().cpu_count());
    choose_instruction_set(settings);
  }

  Forecast forecast(const ModelCost& cost, const Config& config) const override {
    Settings settings = config.settings();
    const int64_t lanes = choose_instruction_set(settings).kernels->lanes;
    return cpu::forecast(machine_.within_limits(), cost, lanes, settings);
  }

 private:
  std::unique_ptr<Program> compile_graph(const Graph& graph, const ModelCost& cost,
                                         Settings settings) override {
    const InstructionSet set = choose_instruction_set(settings);
    Hardware hardware{set.kernels, machine_.level2_bytes, set.has_vnni};
    hardware.pairs = has_spare_adders() && set.kernels->lanes == 16;
    std::unique_ptr<Graph> fused = fuse(graph);
    hardware.allows_int16 = choose_precision(hardware, *fused, cost, settings) == element::i16;
    const auto seats =
        place_streams(machine_.within_limits(), cost, hardware.kernels->lanes, settings);
    settings.settle(execution_devices.name(), std::vector<std::string>{"CPU"}, "device");

    std::vector<std::shared_ptr<ThreadPool>> pools(seats.size());
    for (size_t stream = 0; stream < seats.size(); ++stream)
      pools[stream] = pool_for(stream, seats[stream]);
    const auto plan = [hardware](StepBuilder& steps, const NodeTask& node) {
      return plan_node({steps, hardware}, node);
    };
    Backend backend{fuse, plan};
    backend.wrap = [cache_bytes = machine_.level3_bytes / std::ssize(seats)](
                       const Graph& prepared, std::unique_ptr<Execution> whole) {
      return slice_batches(prepared, std::move(whole), cache_bytes);
    };
    return std::make_unique<PlannedProgram>(std::move(fused), std::move(backend), pools,
                                            std::move(settings));
  }

  // Models share threads, so that one's do not spin on the cores that the next one needs.
  std::shared_ptr<ThreadPool> pool_for(size_t stream, const ThreadPool::Seats& seats) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<ThreadPool>& shared = pools_[{stream, seats}];
    std::shared_ptr<ThreadPool> pool = shared.lock();
    if (!pool) shared = pool = std::make_shared<ThreadPool>(seats);
    return pool;
  }

  const Machine machine_ = Machine::detect();
  std::mutex mutex_;
  std::map<std::pair<size_t, ThreadPool::Seats>, std::weak_ptr<ThreadPool>> pools_;
};

}  // namespace

std::unique_ptr<Device> make_device() { return std::make_unique<CpuDevice>(); }

}  // namespace ferrule::cpu
