#include "tune/candidates.hpp"

namespace ferrule::cli {
namespace {

/// The powers of two up to `most`, and its halvings.
std::set<int64_t> ladder(int64_t most) {
  std::set<int64_t> rungs;
  for (int64_t power = 1; power <= most; power *= 2) rungs.insert({power, most / power});
  return rungs;
}

}  // namespace

AnyMap Setting::properties() const {
  return {num_streams(streams), inference_num_threads(threads), hint::enable_cpu_pinning(pinning),
          hint::enable_hyper_threading(hyper_threading)};
}

Setting Machine::setting_of(const CompiledModel& compiled) const {
  return {.streams = compiled.get_property(num_streams),
          .threads = compiled.get_property(inference_num_threads),
          .pinning = hardware_threads > 1 && compiled.get_property(hint::enable_cpu_pinning),
          .hyper_threading =
              hardware_threads > cores && compiled.get_property(hint::enable_hyper_threading)};
}

std::set<Setting> Machine::candidates(hint::PerformanceMode goal) const {
  std::set<Setting> settings;
  const auto add = [&](int64_t streams, int64_t threads) {
    for (const bool pinning : {false, true}) {
      settings.insert({streams, threads, pinning, /*hyper_threading=*/threads > cores});
    }
  };

  if (goal == hint::PerformanceMode::LATENCY) {
    for (const int64_t threads : ladder(cores)) add(1, threads);
    add(1, hardware_threads);
    return settings;
  }
  for (const int64_t threads : {cores, hardware_threads}) {
    for (const int64_t per_stream : ladder(threads)) add(threads / per_stream, threads);
  }
  // A model that waits on memory can be as fast, and answer sooner, on half the cores.
  if (cores > 1) add(cores / 2, cores / 2);
  return settings;
}

}  // namespace ferrule::cli
