#include "devices/gpu/hints.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "runtime/stream_settings.hpp"

namespace ferrule::gpu {
namespace {

// Each takes a thread and an arena, and devices run far fewer than this side by side.
constexpr int64_t kQueueLimit = 32;

// This and the rates for each cycle are nominal, not measured.
constexpr double kNominalHertz = 1.5e9;

Accelerator as_accelerator(const Limits& limits) {
  // Half of the peak. Intel, whose warps are narrow, counts each engine of 8 lanes as a unit; other
  // makers' units have about 128.
  const double flops = limits.warp_threads < 32 ? 8 : 128;
  // Two channels of DDR, or the byte for every 32 FLOP at the peak that cards are built with.
  const double memory_rate =
      limits.is_integrated ? 40 : flops * static_cast<double>(limits.compute_units) / 16;
  return {.processor = {.units = limits.compute_units,
                        .flops_per_unit = flops,
                        .own_cache_bytes = static_cast<double>(limits.local_bytes),
                        .shared_cache_bytes = static_cast<double>(limits.cache_bytes),
                        .own_cache_rate = flops / 2,
                        .shared_cache_rate = flops / 4,
                        .memory_rate = flops / 8,
                        .total_memory_rate = memory_rate,
                        .least_task_cycles = 8192,  // a tile of 64 by 64, 128 deep
                        .sharing_cycles = 0},
          .memory_bytes = static_cast<double>(limits.memory_bytes),
          .link_rate = 8,          // 12 GB/s, from pageable memory
          .launch_cycles = 7500};  // 5 microseconds
}

}  // namespace

int64_t choose_queues(const Limits& limits, const ModelCost& cost, Settings& settings) {
  const Accelerator device = as_accelerator(limits);
  int64_t queues = requested_streams(settings, /*numa_nodes=*/1);
  const bool wants_throughput =
      settings.get(hint::performance_mode) != hint::PerformanceMode::LATENCY;
  if (queues > 0) {
    settings.remark(fmt::format("{} is set, which beats the hint.", num_streams.name()));
  } else if (wants_throughput) {
    const QueueAdvice advice = advise_on_queues(cost, device);
    queues = advice.queues;
    settings.remark("THROUGHPUT: " + advice.reason);
  } else {
    queues = 1;
    settings.remark("LATENCY: one queue, which has the whole device.");
  }
  queues = settle_streams(settings, queues, kQueueLimit,
                          fmt::format("a GPU is given at most {} queues", kQueueLimit));

  // A queue would stand idle while the application reads a request and fills it again.
  const int64_t cap = settings.get(hint::num_requests);
  const int64_t wanted = wants_throughput ? 2 * queues : queues;
  const int64_t requests = cap > 0 ? std::min(wanted, cap) : wanted;
  settings.settle(optimal_number_of_infer_requests.name(), requests,
                  requests < wanted  ? hint::num_requests.name()
                  : wants_throughput ? "two for each queue"
                                     : "one for each queue");
  settings.settle(optimal_batch_size.name(), advise_on_batch(cost, device, queues), "hint");
  return queues;
}

Forecast forecast(const Limits& limits, const ModelCost& cost) {
  return forecast_on(cost, as_accelerator(limits), kNominalHertz);
}

element::Type choose_precision(const Limits& limits, bool suits_f16, Settings& settings) {
  const char* key = hint::inference_precision.name();
  const bool is_given = settings.is_given(key);
  const bool wants_f16 =
      is_given ? settings.look_up(key, false).as<std::string>() == "f16"
               : settings.get(hint::execution_mode) == hint::ExecutionMode::PERFORMANCE;
  if (wants_f16 && limits.has_f16 && suits_f16) {
    settings.settle(key, element::f16, hint::execution_mode.name());
    settings.remark("f16 is for the weights and activations of layers; all sums are in f32.");
    return element::f16;
  }
  const char* obstacle = !wants_f16        ? "the GPU has only f32 and f16"
                         : !limits.has_f16 ? "this GPU has no f16"
                                           : "the model has no layers that f16 is for";
  if (wants_f16 && !is_given) settings.remark(fmt::format("PERFORMANCE keeps f32: {}.", obstacle));
  settings.settle(key, element::f32, "default", obstacle);
  return element::f32;
}

}  // namespace ferrule::gpu
