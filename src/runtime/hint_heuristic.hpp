#pragma once

#include <span>
#include <string>

#include "runtime/model_cost.hpp"

// What a performance hint makes of a model on a device. These are pure functions: they estimate the
// time of an inference for each way to divide the device, and pick the best.
namespace ferrule {

/// A device as equal units, such as cores, that streams divide among them. Rates are per cycle.
struct Processor {
  int64_t units;
  double flops_per_unit;
  double own_cache_bytes;     // of each unit
  double shared_cache_bytes;  // of all together
  /// Bytes to one unit: from its own cache, from the shared one, and from memory.
  double own_cache_rate;
  double shared_cache_rate;
  double memory_rate;
  /// Bytes from memory to all units together.
  double total_memory_rate;
  /// The least work worth giving to another unit, and what it costs to share a step at all.
  double least_task_cycles;
  double sharing_cycles;
};

struct Advice {
  int64_t units_per_stream;
  std::string reason;
};

/// For one stream, which may leave units unused.
Advice advise_for_latency(const ModelCost& cost, const Processor& processor);

/// `widths` are the numbers of units that a stream can have, ascending. Streams fill the device.
Advice advise_for_throughput(const ModelCost& cost, const Processor& processor,
                             std::span<const int64_t> widths);

}  // namespace ferrule
