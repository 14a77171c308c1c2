#include "devices/cpu/placement.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <set>

#include "base/arithmetic.hpp"
#include "runtime/step_builder.hpp"
#include "runtime/stream_settings.hpp"

namespace ferrule::cpu {
namespace {

using Core = Machine::Core;
using Cores = std::vector<Core>;
using hint::SchedulingCoreType;

constexpr const char* kFromHint = "hint";

CpuList cpus_of(const Cores& cores) {
  CpuList cpus;
  for (const Core& core : cores) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  std::ranges::sort(cpus);
  return cpus;
}

int64_t thread_count(const Cores& cores) { return std::ssize(cpus_of(cores)); }

int64_t count_distinct(const Cores& cores, int Core::* member) {
  std::set<int> distinct;
  for (const Core& core : cores) distinct.insert(core.*member);
  return std::ssize(distinct);
}

// Rates measured on Zen 3; other recent cores are within a factor of two. A socket has two channels
// of memory, or one for every eight cores if that is more.
Processor as_processor(const Machine& machine, const Cores& cores, int64_t lanes) {
  const int64_t units = std::ssize(cores);
  const int64_t sockets = count_distinct(cores, &Core::package),
                all_sockets = count_distinct(machine.cores, &Core::package);
  const int64_t channels =
      sockets * std::max<int64_t>(2, std::ssize(machine.cores) / all_sockets / 8);
  const int64_t level3_bytes = machine.level3_bytes * sockets / all_sockets;
  return {.units = units,
          .flops_per_unit = 3.6 * static_cast<double>(lanes),
          .own_cache_bytes = static_cast<double>(machine.level2_bytes),
          .shared_cache_bytes = static_cast<double>(level3_bytes),
          .own_cache_rate = 16,
          .shared_cache_rate = 12,
          .memory_rate = 6.5,
          .total_memory_rate = 10.0 * static_cast<double>(channels),
          .least_task_cycles = kLeastTaskCycles,
          .sharing_cycles = kSharingCycles};
}

// The widths of stream that leave no core over, and mix neither sockets nor kinds of core.
std::vector<int64_t> even_widths(const Cores& cores) {
  std::map<std::pair<int, bool>, int64_t> groups;
  for (const Core& core : cores) ++groups[{core.package, core.is_efficient}];
  int64_t common = 0;
  for (const auto& [group, size] : groups) common = std::gcd(common, size);
  std::vector<int64_t> widths;
  for (int64_t width = 1; width <= common; ++width) {
    if (common % width == 0) widths.push_back(width);
  }
  return widths;
}

/// Narrows the machine down, one decision at a time, to the hardware threads that are used.
class Placement {
 public:
  Placement(const Machine& machine, const ModelCost& cost, int64_t lanes, Settings& settings)
      : machine_(machine),
        cost_(cost),
        lanes_(lanes),
        settings_(settings),
        cores_(machine.cores),
        wanted_streams_(requested_streams(settings, count_distinct(cores_, &Core::numa_node))),
        wanted_threads_(settings.get(inference_num_threads)),
        wants_throughput_(settings.get(hint::performance_mode) != hint::PerformanceMode::LATENCY) {
    // The faster cores first, since the first are the ones that are kept.
    std::ranges::stable_sort(cores_, {}, &Core::is_efficient);
  }

  std::vector<ThreadPool::Seats> decide() {
    keep_core_type();
    const CpuList anywhere = cpus_of(cores_);
    if (has_one_stream()) keep_cores_that_work_well_together();
    choose_hyper_threading();
    const size_t eligible_cores = cores_.size();
    keep_threads(allowed_threads());
    const int64_t streams = choose_streams();
    settle_threads();
    // Threads that leave cores over are not pinned unless that is asked for: every process on the
    // machine would choose the same first cores.
    const bool pins =
        settings_.given(hint::enable_cpu_pinning).value_or(cores_.size() == eligible_cores);
    settings_.settle(hint::enable_cpu_pinning.name(), pins, kFromHint);
    return seat(streams, [&](int cpu) { return pins ? with_idle_siblings(cpu) : anywhere; });
  }

 private:
  bool has_one_stream() const {
    return wanted_streams_ == 1 || (wanted_streams_ == 0 && !wants_throughput_);
  }

  void keep_core_type() {
    const SchedulingCoreType type = settings_.get(hint::scheduling_core_type);
    if (type == SchedulingCoreType::ANY_CORE) return;
    const auto is_other = [&](const Core& core) {
      return core.is_efficient != (type == SchedulingCoreType::ECORE_ONLY);
    };
    if (std::ranges::all_of(cores_, is_other)) {
      settings_.settle(hint::scheduling_core_type.name(), SchedulingCoreType::ANY_CORE, {},
                       "there are no such cores");
    } else {
      erase_if(cores_, is_other);
    }
  }

  // A step ends with its slowest thread, so one stream keeps to one socket, and to the faster cores
  // unless the others are twice as many. A number of threads that needs more overrides this.
  void keep_cores_that_work_well_together() {
    const auto drop = [&](auto is_dropped, const char* reason) {
      const int64_t dropped = std::ranges::count_if(cores_, is_dropped);
      if (dropped == 0 || std::ssize(cores_) - dropped < std::max<int64_t>(wanted_threads_, 1))
        return;
      erase_if(cores_, is_dropped);
      settings_.remark(reason);
    };
    drop([first = cores_.front().package](const Core& core) { return core.package != first; },
         "One stream keeps to one socket, where its threads share caches and memory.");
    if (3 * std::ranges::count_if(cores_, &Core::is_efficient) < 2 * std::ssize(cores_)) {
      drop(std::mem_fn(&Core::is_efficient),
           "One stream keeps to the faster cores, since each step waits for its slowest thread.");
    }
  }

  void choose_hyper_threading() {
    const bool suits_goal = wants_throughput_ && count_distinct(cores_, &Core::numa_node) == 1;
    const bool is_needed = std::max(wanted_threads_, wanted_streams_) > std::ssize(cores_);
    if (settings_.given(hint::enable_hyper_threading).value_or(suits_goal || is_needed)) return;
    for (Core& core : cores_) core.cpus.resize(1);
  }

  // More threads than a quota has whole CPUs would use it up early, and then all be stopped.
  int64_t allowed_threads() {
    if (wanted_threads_ > 0) return wanted_threads_;
    if (!machine_.quota || *machine_.quota >= static_cast<double>(thread_count(cores_)))
      return thread_count(cores_);
    settings_.remark(
        fmt::format("The container's quota of {:g} CPUs limits the threads.", *machine_.quota));
    return std::max<int64_t>(static_cast<int64_t>(*machine_.quota), 1);
  }

  // Every core gets a thread before any gets a second.
  void keep_threads(int64_t count) {
    if (count < std::ssize(cores_)) cores_.resize(count);
    int64_t excess = thread_count(cores_) - count;
    for (Core& core : std::views::reverse(cores_)) {
      for (; excess > 0 && core.cpus.size() > 1; --excess) core.cpus.pop_back();
    }
  }

  int64_t choose_streams() {
    const Processor processor = as_processor(machine_, cores_, lanes_);
    int64_t count = std::max<int64_t>(wanted_streams_, 1);
    if (wanted_streams_ == 0 && wants_throughput_) {
      const Advice advice = advise_for_throughput(cost_, processor, even_widths(cores_));
      count = processor.units / advice.units_per_stream;
      settings_.remark("THROUGHPUT: " + advice.reason);
    } else if (has_one_stream() && wanted_threads_ == 0) {
      const Advice advice = advise_for_latency(cost_, processor);
      cores_.resize(advice.units_per_stream);
      settings_.remark((wants_throughput_ ? "One stream. " : "LATENCY: one stream. ") +
                       advice.reason);
    } else {
      settings_.remark(
          fmt::format("{} is set, which beats the hint.",
                      wanted_streams_ > 1 ? num_streams.name() : inference_num_threads.name()));
    }

    count = settle_streams(settings_, count, thread_count(cores_),
                           fmt::format("each needs one of the {} threads", thread_count(cores_)));
    settings_.settle(optimal_number_of_infer_requests.name(), count, "one for each stream");
    return count;
  }

  void settle_threads() {
    const int64_t threads = thread_count(cores_);
    settings_.settle(inference_num_threads.name(), threads, kFromHint,
                     wanted_threads_ > 0 ? fmt::format("only {} can be used", threads) : "");
    settings_.settle(hint::enable_hyper_threading.name(), threads > std::ssize(cores_), kFromHint,
                     "no core that is used has a second thread");
  }

  std::vector<ThreadPool::Seats> seat(int64_t streams,
                                      const std::function<CpuList(int)>& seat_for) const {
    // Streams take whole cores if there are enough.
    std::vector<CpuList> shares;
    for (const Core& core : cores_) {
      if (streams <= std::ssize(cores_)) {
        shares.push_back(core.cpus);
      } else {
        for (const int cpu : core.cpus) shares.push_back({cpu});
      }
    }
    std::vector<ThreadPool::Seats> seats(streams);
    for (int64_t stream = 0; stream < streams; ++stream) {
      const Interval own = even_part(std::ssize(shares), streams, stream);
      for (const CpuList& share : std::span(shares).subspan(own.begin, own.size())) {
        for (const int cpu : share) seats[stream].push_back(seat_for(cpu));
      }
    }
    return seats;
  }

  // A thread that has a core to itself may be on any of its hardware threads.
  CpuList with_idle_siblings(int cpu) const {
    const auto has_cpu = [&](const Core& core) { return std::ranges::count(core.cpus, cpu) > 0; };
    const bool is_alone = std::ranges::find_if(cores_, has_cpu)->cpus.size() == 1;
    return is_alone ? std::ranges::find_if(machine_.cores, has_cpu)->cpus : CpuList{cpu};
  }

  const Machine& machine_;
  const ModelCost& cost_;
  int64_t lanes_;
  Settings& settings_;
  Cores cores_;
  int64_t wanted_streams_;  // 0 leaves these to the hint
  int64_t wanted_threads_;
  bool wants_throughput_;
};

}  // namespace

std::vector<ThreadPool::Seats> place_streams(const Machine& machine, const ModelCost& cost,
                                             int64_t lanes, Settings& settings) {
  return Placement(machine, cost, lanes, settings).decide();
}

Forecast forecast(const Machine& machine, const ModelCost& cost, int64_t lanes,
                  const Settings& settings) {
  constexpr double hertz = 3e9;  // nominal
  int64_t threads = settings.get(inference_num_threads);
  if (threads == 0) threads = static_cast<int64_t>(machine.quota.value_or(machine.cores.size()));
  Cores cores = machine.cores;
  cores.resize(std::clamp<int64_t>(threads, 1, std::ssize(cores)));
  return forecast_on(cost, as_processor(machine, cores, lanes), hertz);
}

}  // namespace ferrule::cpu
