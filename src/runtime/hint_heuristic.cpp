#include "runtime/hint_heuristic.hpp"

#include <algorithm>
#include <cmath>

namespace ferrule {
namespace {

// What a step loses each time that its units double, to uneven shares and to reading what others
// wrote. On two Zen 3 cores it is from 1% to 10%, as they share a cache or not.
constexpr double kLossPerDoubling = 0.04;
// Fewer streams answer sooner and need less memory, which is worth this much throughput.
constexpr double kTie = 0.02;
// Threads that gain less than this are better left to the rest of the program.
constexpr double kLeastSpeedUp = 1.1;
// Two let one transfer while the other computes. Four cover an upload, a download, the launching
// and the computing, all at once.
constexpr int64_t kFewestQueues = 2, kMostQueues = 4;
// A batch adds to the latency, so it is not doubled for the last tenth of the throughput.
constexpr double kEnoughOfBatching = 0.9;
constexpr int64_t kLargestBatch = 256;
// An upload, a download and the wait for it cost about as much as this many launches.
constexpr double kRoundTrip = 4;

struct Estimate {
  double cycles = 0;       // of one inference, while all the streams are at work
  double unit_cycles = 0;  // the same, summed over the units that each step uses
  double widest_step = 1;
  double weight_traffic = 0;  // bytes from memory
  double activation_traffic = 0;
};

Estimate estimate(const ModelCost& cost, const Processor& processor, int64_t stream_count,
                  int64_t width) {
  const auto streams = static_cast<double>(stream_count);
  // Streams share their weights. Half of a cache is left for the activations.
  const double weights = cost.total().weight_bytes;
  const bool weights_are_near = weights <= processor.own_cache_bytes / 2;
  const bool weights_are_cached = weights_are_near || weights <= processor.shared_cache_bytes / 2;

  Estimate result;
  for (const ModelCost::Step& step : cost.steps) {
    const double arithmetic = step.flops / processor.flops_per_unit;
    const double alone =
        arithmetic + (step.activation_bytes + step.weight_bytes) / processor.own_cache_rate;
    const double units = std::clamp(std::floor(alone / processor.least_task_cycles), 1.0,
                                    static_cast<double>(width));
    const bool are_near = step.activation_bytes / units <= processor.own_cache_bytes;
    const bool are_cached =
        are_near || step.activation_bytes * streams <= processor.shared_cache_bytes;

    const auto cycles_to_read = [&](double bytes, bool is_near, bool is_cached, double& traffic) {
      if (is_cached)
        return bytes / units / (is_near ? processor.own_cache_rate : processor.shared_cache_rate);
      traffic += bytes;
      return bytes / std::min(units * processor.memory_rate, processor.total_memory_rate);
    };
    const double reading =
        cycles_to_read(step.weight_bytes, weights_are_near, weights_are_cached,
                       result.weight_traffic) +
        cycles_to_read(step.activation_bytes, are_near, are_cached, result.activation_traffic);
    const double cycles =
        std::max(arithmetic / units, reading) * (1 + kLossPerDoubling * std::log2(units));
    result.cycles += cycles;
    result.unit_cycles += cycles * units;
    if (units > 1) result.cycles += processor.sharing_cycles;
    result.widest_step = std::max(result.widest_step, units);
  }
  const double on_the_bus =
      streams * (result.weight_traffic + result.activation_traffic) / processor.total_memory_rate;
  result.cycles = std::max({result.cycles, on_the_bus, 1.0});
  return result;
}

std::string describe(const ModelCost& cost) {
  const auto scaled = [](double amount) {
    const int thousands = std::clamp(static_cast<int>(std::log10(std::max(amount, 1.0))) / 3, 0, 4);
    return fmt::format("{:.3g} {}", amount / std::pow(1000, thousands),
                       std::array{"", "k", "M", "G", "T"}[thousands]);
  };
  const ModelCost::Step total = cost.total();
  return fmt::format("{} inference{} takes {}FLOP and reads {}B of weights",
                     cost.is_partial ? "The first stage of an" : "An",
                     cost.is_nominal ? " of a usual size" : "", scaled(total.flops),
                     scaled(total.weight_bytes));
}

double launching_cycles(const ModelCost& cost, const Accelerator& device) {
  return static_cast<double>(cost.steps.size()) * device.launch_cycles;
}

// How many inferences the memory holds at once. An arena takes about twice the largest step, and
// half of the memory is left to the display and to other models.
double room_for(const ModelCost& cost, const Accelerator& device) {
  double largest_step = 1;
  for (const ModelCost::Step& step : cost.steps)
    largest_step = std::max(largest_step, step.activation_bytes);
  return (device.memory_bytes - cost.total().weight_bytes) / 2 /
         (2 * largest_step + cost.port_bytes);
}

}  // namespace

Advice advise_for_latency(const ModelCost& cost, const Processor& processor) {
  const Estimate on_all = estimate(cost, processor, 1, processor.units);
  const bool is_too_small =
      processor.units > 1 && estimate(cost, processor, 1, 1).cycles < kLeastSpeedUp * on_all.cycles;
  const auto advice = [&](int64_t units, std::string_view finding) {
    return Advice{units, describe(cost) + std::string(finding)};
  };
  if (cost.is_nominal && is_too_small) {
    return advice(processor.units,
                  ". That is too small to split, and runs on the calling thread alone; the others "
                  "wait for larger inputs.");
  }
  if (is_too_small) return advice(1, ". That is too small to split.");
  if (!cost.is_nominal && on_all.widest_step < static_cast<double>(processor.units)) {
    return advice(static_cast<int64_t>(on_all.widest_step),
                  ". Its largest step has no work for more threads.");
  }
  return advice(processor.units, ", which is enough to share out.");
}

Advice advise_for_throughput(const ModelCost& cost, const Processor& processor,
                             std::span<const int64_t> widths) {
  const auto at = [&](int64_t width) {
    return estimate(cost, processor, processor.units / width, width);
  };
  std::vector<double> rates;
  for (const int64_t width : widths) {
    const int64_t streams = processor.units / width;
    rates.push_back(static_cast<double>(streams) / at(width).cycles);
  }
  const double enough = std::ranges::max(rates) * (1 - kTie);
  size_t choice = rates.size() - 1;
  while (rates[choice] < enough) --choice;

  const Estimate narrowest = at(widths.front());
  const bool is_too_small = widths.size() > 1 && at(widths[1]).widest_step == 1;
  const char* finding =
      choice == 0 && is_too_small ? "That is too small to split, so each core runs its own."
      : choice == 0
          ? "Memory keeps up with that, so each core runs its own and none waits for another."
      : narrowest.weight_traffic > narrowest.activation_traffic
          ? "More streams would each pull those weights through memory, and finish no more."
          : "With more streams the activations would overflow the caches and wait for memory.";
  return {widths[choice], fmt::format("{}. {}", describe(cost), finding)};
}

QueueAdvice advise_on_queues(const ModelCost& cost, const Accelerator& device) {
  const Processor& processor = device.processor;
  const Estimate alone = estimate(cost, processor, 1, processor.units);
  const double transfer = cost.port_bytes / device.link_rate;
  // Little's law: as many are under way as finish in the time that one takes.
  const double duration = transfer + launching_cycles(cost, device) + alone.cycles;
  const double interval =
      std::max({transfer, alone.unit_cycles / static_cast<double>(processor.units), 1.0});
  const double wanted =
      std::clamp<double>(std::ceil(duration / interval), kFewestQueues, kMostQueues);
  const double queues = std::clamp(std::floor(room_for(cost, device)), 1.0, wanted);

  const char* finding = queues < wanted ? "The device's memory has no room for more queues."
                        : queues == kFewestQueues
                            ? "One queue computes while the other transfers."
                            : "That leaves the device partly idle, so several queues share it.";
  return {static_cast<int64_t>(queues), fmt::format("{}. {}", describe(cost), finding)};
}

int64_t advise_on_batch(const ModelCost& cost, const Accelerator& device, int64_t queues) {
  const double room =
      std::clamp<double>(room_for(cost, device) / static_cast<double>(queues), 1, kLargestBatch);
  std::vector<double> rates;
  for (int batch = 1; batch <= room; batch *= 2) {
    const ModelCost batched = cost.for_batch(batch);
    const double cycles = estimate(batched, device.processor, 1, device.processor.units).cycles +
                          launching_cycles(cost, device);
    rates.push_back(batch / std::max(cycles, batched.port_bytes / device.link_rate));
  }
  const double enough = std::ranges::max(rates) * kEnoughOfBatching;
  return int64_t{1} << (std::ranges::find_if(rates, [&](double rate) { return rate >= enough; }) -
                        rates.begin());
}

Forecast forecast_on(const ModelCost& cost, const Processor& processor, double hertz) {
  const double shared = estimate(cost, processor, 1, processor.units).cycles;
  const double alone = estimate(cost, processor, 1, 1).cycles;
  const double side_by_side =
      estimate(cost, processor, processor.units, 1).cycles / static_cast<double>(processor.units);
  return {std::min(shared, alone) / hertz, std::min(shared, side_by_side) / hertz};
}

Forecast forecast_on(const ModelCost& cost, const Accelerator& device, double hertz) {
  const Estimate alone = estimate(cost, device.processor, 1, device.processor.units);
  const double transfer = cost.port_bytes / device.link_rate;
  const double launching = launching_cycles(cost, device) + kRoundTrip * device.launch_cycles;
  const double latency = transfer + launching + alone.cycles;
  const double computing = alone.unit_cycles / static_cast<double>(device.processor.units);
  return {latency / hertz, std::max({transfer, computing, latency / kMostQueues}) / hertz};
}

Forecast forecast_on_ideal_accelerator(const ModelCost& cost) {
  constexpr double launch_seconds = 5e-6;  // nominal, as for a real one
  const double latency = (static_cast<double>(cost.steps.size()) + kRoundTrip) * launch_seconds;
  return {latency, latency / kMostQueues};
}

}  // namespace ferrule
