#include "devices/cpu/device.hpp"

#include "base/machine.hpp"
#include "config/properties.hpp"
#include "devices/cpu/fusion.hpp"
#include "devices/cpu/planners.hpp"
#include "runtime/planned_program.hpp"

namespace ferrule::cpu {
namespace {

InstructionSet choose_instruction_set(const std::string& wanted) {
  std::vector<std::string> names{"AUTO"};
  for (const InstructionSet& set : available_instruction_sets()) {
    if (wanted == "AUTO" || wanted == set.name) return set;
    names.emplace_back(set.name);
  }
  fail("{}: this CPU cannot run '{}'; choose from {}", keys::kInstructionSet, wanted, join(names));
}

// Threads are pinned only when there is one for every core. Fewer would all land on the first
// cores, in every process on the machine.
ThreadPool::Seats choose_seats(const Machine& machine, int64_t threads) {
  if (threads > 0 && threads < std::ssize(machine.cores)) return ThreadPool::Seats(threads);
  ThreadPool::Seats seats;
  for (const Machine::Core& core : machine.cores) seats.push_back(core.cpus);
  return seats;
}

class CpuDevice final : public Device {
 public:
  AnyMap properties() const override { return choose({}).properties; }

  std::unique_ptr<Program> compile(const Graph& graph, const AnyMap& config) override {
    Choice choice = choose(config);
    const auto plan = [hardware = choice.hardware](StepBuilder& steps, const NodeTask& node) {
      return plan_node({steps, hardware}, node);
    };
    return std::make_unique<PlannedProgram>(fuse(graph), plan, pool_for(choice.seats),
                                            std::move(choice.properties));
  }

 private:
  struct Choice {
    Hardware hardware;
    ThreadPool::Seats seats;
    AnyMap properties;
  };

  Choice choose(const AnyMap& config) const {
    AnyMap properties = resolve_properties(config);
    const InstructionSet set =
        choose_instruction_set(properties[keys::kInstructionSet].as<std::string>());
    auto seats = choose_seats(machine_, properties[keys::kInferenceNumThreads].as<int64_t>());
    properties[keys::kInstructionSet] = std::string(set.name);
    properties[keys::kInferenceNumThreads] = seats.size();
    properties[keys::kFullDeviceName] = machine_.name;
    return {{set.kernels, machine_.level2_bytes}, seats, properties};
  }

  // Models share threads, so that one's do not spin on the cores that the next one needs.
  std::shared_ptr<ThreadPool> pool_for(const ThreadPool::Seats& seats) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<ThreadPool> pool = pools_[seats].lock();
    if (!pool) pools_[seats] = pool = std::make_shared<ThreadPool>(seats);
    return pool;
  }

  const Machine machine_ = Machine::detect();
  std::mutex mutex_;
  std::map<ThreadPool::Seats, std::weak_ptr<ThreadPool>> pools_;
};

}  // namespace

std::unique_ptr<Device> make_device() { return std::make_unique<CpuDevice>(); }

}  // namespace ferrule::cpu
