#include "test_device.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

#include "devices/cpu/planners.hpp"
#include "ferrule/device_failure.hpp"
#include "runtime/hardware_device.hpp"
#include "runtime/planned_program.hpp"
#include "runtime/stream_settings.hpp"

namespace ferrule::testing {
namespace {

class TestExecution final : public Execution {
 public:
  TestExecution(TestDevice& device, std::unique_ptr<Execution> real)
      : device_(device), real_(std::move(real)) {}

  void run(const Call& call) override {
    const auto end = std::chrono::steady_clock::now() + device_.call_time;
    const bool fails = device_.calls++ >= device_.fails_from_call;
    if (device_.on_call) device_.on_call();
    std::vector<Tensor> outputs;
    const OutputAllocator allocate = [&](size_t index, element::Type type, const Shape& shape) {
      return outputs.emplace_back(call.allocate_output(index, type, shape));
    };
    real_->run({call.stream, call.inputs, allocate, call.is_cancelled, call.profile});
    std::this_thread::sleep_until(end);
    if (!fails) return;
    for (const Tensor& output : outputs) std::memset(output.data(), 0x7E, output.get_byte_size());
    throw DeviceFailure("the test device has failed");
  }

 private:
  TestDevice& device_;
  std::unique_ptr<Execution> real_;
};

class TestProgram final : public Program {
 public:
  TestProgram(std::shared_ptr<TestDevice> device, std::unique_ptr<Program> real)
      : device_(std::move(device)), real_(std::move(real)) {
    ++device_->live_programs;
  }
  ~TestProgram() override { --device_->live_programs; }

  std::unique_ptr<Execution> create_execution() const override {
    return std::make_unique<TestExecution>(*device_, real_->create_execution());
  }
  const Streams& streams() const override { return real_->streams(); }
  const Settings& settings() const override { return real_->settings(); }
  std::unique_ptr<Program> compile_alike(const Graph& graph) const override {
    return real_->compile_alike(graph);
  }

 private:
  std::shared_ptr<TestDevice> device_;
  std::unique_ptr<Program> real_;
};

class TestHardware final : public HardwareDevice {
 public:
  explicit TestHardware(std::shared_ptr<TestDevice> device) : device_(std::move(device)) {}

  void describe(Settings& settings) const override {
    settings.settle(device::full_name.name(), "a test device", "device");
    if (settings.device() != "CPU")
      settings.settle(device::memory_bytes.name(), device_->memory_bytes, "device");
  }
  Forecast forecast(const ModelCost& /*cost*/, const Config& /*config*/) const override {
    return device_->forecast;
  }
  bool supports_everything() const override { return device_->lacks.empty(); }
  bool supports(const Node& node) const override {
    return !device_->lacks.contains(node.origin->type);
  }

 private:
  std::unique_ptr<Program> compile_graph(const Graph& graph, const ModelCost& /*cost*/,
                                         Settings settings) override {
    ++device_->compiles;
    while (device_->holds_compiling) std::this_thread::sleep_for(std::chrono::microseconds(200));
    if (device_->fails_to_compile) throw DeviceFailure("the test device cannot compile");

    const int64_t given = requested_streams(settings, /*numa_nodes=*/1);
    const int64_t streams = settle_streams(settings, given > 0 ? given : device_->streams, 0, "");
    settings.settle(optimal_number_of_infer_requests.name(), streams, "one for each stream");
    settings.settle(execution_devices.name(), std::vector{settings.device()}, "device");
    std::vector<std::shared_ptr<ThreadPool>> pools(streams);
    for (auto& pool : pools) pool = std::make_shared<ThreadPool>(ThreadPool::Seats(1));
    const cpu::Hardware hardware{cpu::available_instruction_sets().front().kernels, 512 << 10};
    const auto plan = [hardware](StepBuilder& steps, const NodeTask& node) {
      return cpu::plan_node({steps, hardware}, node);
    };
    return std::make_unique<TestProgram>(
        device_, std::make_unique<PlannedProgram>(graph, Backend{cpu::fuse, plan}, pools,
                                                  std::move(settings)));
  }

  std::shared_ptr<TestDevice> device_;
};

}  // namespace

std::vector<std::shared_ptr<TestDevice>> add_test_devices(const Core& core, const std::string& kind,
                                                          size_t count) {
  std::vector<std::shared_ptr<TestDevice>> devices(count);
  std::ranges::generate(devices, [] { return std::make_shared<TestDevice>(); });
  devices_of(core).add(kind, [devices](DeviceRegistry& /*registry*/) {
    require(!devices.empty(), "there is no test device");
    DeviceRegistry::Devices made;
    for (const auto& device : devices) made.push_back(std::make_unique<TestHardware>(device));
    return made;
  });
  return devices;
}

}  // namespace ferrule::testing
