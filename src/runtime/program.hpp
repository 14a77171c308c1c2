#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "ferrule/infer_request.hpp"
#include "ferrule/interruption.hpp"
#include "graph/graph.hpp"
#include "runtime/kv_cache.hpp"

namespace ferrule {

struct DeviceMemory;
class Settings;
class Streams;

/// One inference.
struct Call {
  /// One of the program's, which the call has to itself. A `Runner` chooses it.
  int stream;
  /// Continuous, and checked against the model's inputs.
  std::span<const Tensor> inputs;
  /// To be called once for each output, and again if the call is rerun. It gives a continuous
  /// tensor that overlaps no input.
  const OutputAllocator& allocate_output;
  const std::atomic<bool>& is_cancelled;
  /// Receives the steps, under PERF_COUNT.
  std::vector<ProfilingInfo>& profile;
  /// In place of `allocate_output`, for a result that exists already. It may be a sequence, or an
  /// empty handle.
  std::function<void(size_t index, const Tensor& result)> give_output = {};
  /// Those of the runner's `caches` that grow in place, in its order. Their inputs are laid out as
  /// `growing_view` says, and `grow` gives their outputs, as the function of that name does.
  std::span<const KvCache> growing = {};
  std::function<Tensor(const KvCache&, int64_t length, bool keeps_past)> grow = {};

  /// To be called between steps.
  void throw_if_cancelled() const {
    if (is_cancelled.load(std::memory_order_relaxed)) throw Interrupted();
  }
};

/// A program's side of one request. It runs one call at a time, and may hold state between calls.
class Execution {
 public:
  virtual ~Execution() = default;
  virtual void run(const Call& call) = 0;
  /// Those that it can grow in place.
  virtual std::span<const KvCache> caches() const { return {}; }
  /// Null if a call's tensors all have to be on the host.
  virtual const DeviceMemory* device_memory() const { return nullptr; }
};

/// A graph compiled for hardware. It is used from many threads, and outlives its executions.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::unique_ptr<Execution> create_execution() const = 0;
  virtual const Streams& streams() const = 0;
  /// The values in force.
  virtual const Settings& settings() const = 0;
  /// Compiles another stage of the same model, for the same settings and the same streams.
  virtual std::unique_ptr<Program> compile_alike(const Graph& graph) const = 0;
};

}  // namespace ferrule
