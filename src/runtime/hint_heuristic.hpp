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

/// A processor that the host feeds through queues. Any queue's step may use all of its units.
struct Accelerator {
  Processor processor;
  double memory_bytes;
  /// Bytes to or from the host in a cycle, and what it takes to start a step.
  double link_rate;
  double launch_cycles;
};

/// For THROUGHPUT: enough to keep the device busy while inputs and results are on their way.
struct QueueAdvice {
  int64_t queues;
  std::string reason;
};
QueueAdvice advise_on_queues(const ModelCost& cost, const Accelerator& device);

/// How many inferences to run as one: the least power of two that gets most of what batching can.
int64_t advise_on_batch(const ModelCost& cost, const Accelerator& device, int64_t queues);

/// In seconds. It is rough: good for telling devices apart, not for a promise.
struct Forecast {
  /// Of one inference on an idle device, and between results when the device is kept full.
  double latency;
  double interval;
};
Forecast forecast_on(const ModelCost& cost, const Processor& processor, double hertz);
Forecast forecast_on(const ModelCost& cost, const Accelerator& device, double hertz);
/// What no accelerator beats: it computes and transfers in no time, but has to launch each step.
Forecast forecast_on_ideal_accelerator(const ModelCost& cost);

}  // namespace ferrule
