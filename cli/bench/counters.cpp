#include "bench/counters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "bench/log.hpp"

namespace ferrule::cli {
namespace {

void print_profile(const Profile& profile, bool with_proportions) {
  const Milliseconds total = total_time(profile);
  for (const ProfilingInfo& step : profile) {
    fmt::print(
        "{0:<30} {1:<20} layerType: {2:<20} execType: {3:<20} realTime (ms): {4:<10} cpuTime (ms): "
        "{4:<10}",
        printable(step.node_name), kStepStatus, printable(step.node_type),
        printable(step.exec_type), format_step_time(step.real_time));
    if (with_proportions) fmt::print(" proportion: {:.2f}%", 100 * (step.real_time / total));
    fmt::print("\n");
  }
  fmt::print("Total time:     {0} milliseconds\nTotal CPU time: {0} milliseconds\n\n",
             format_step_time(total));
}

}  // namespace

std::string format_step_time(Milliseconds time) { return fmt::format("{:.4f}", time.count()); }

Milliseconds total_time(const Profile& profile) {
  Milliseconds total{};
  for (const ProfilingInfo& step : profile) total += step.real_time;
  return total;
}

// Requests that last ran different shapes may have different steps, so position cannot match them.
Profile average(const std::vector<Profile>& profiles) {
  Profile mean;
  std::vector<int64_t> counts;
  std::map<std::pair<std::string, int>, size_t> positions;
  for (const Profile& profile : profiles) {
    std::map<std::string, int> steps_of_node;
    for (const ProfilingInfo& step : profile) {
      const auto [entry, is_new] =
          positions.try_emplace({step.node_name, steps_of_node[step.node_name]++}, mean.size());
      if (is_new) {
        mean.push_back(step);
        counts.push_back(1);
      } else {
        mean[entry->second].real_time += step.real_time;
        ++counts[entry->second];
      }
    }
  }
  for (size_t i = 0; i < mean.size(); ++i) mean[i].real_time /= counts[i];
  return mean;
}

void print_counters(const std::vector<Profile>& profiles, const std::string& order) {
  for (size_t request = 0; request < profiles.size(); ++request) {
    Profile profile = profiles[request];
    if (order == "sort" || order == "simple_sort") {
      std::ranges::sort(profile, std::greater(), &ProfilingInfo::real_time);
    }
    log_info("Performance counts for {}-th infer request", request);
    print_profile(profile, !order.empty());
  }
}

}  // namespace ferrule::cli
