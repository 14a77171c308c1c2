#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "ferrule/infer_request.hpp"
#include "graph/graph.hpp"
#include "runtime/model_cost.hpp"
#include "runtime/streams.hpp"

namespace ferrule {

/// One inference.
struct Call {
  /// One of the program's, which the call has to itself.
  int stream;
  /// Continuous, and checked against the model's inputs.
  std::span<const Tensor> inputs;
  /// To be called once for each output. It gives a continuous tensor that overlaps no input.
  const OutputAllocator& allocate_output;
  const std::atomic<bool>& is_cancelled;
  /// Receives the steps, under PERF_COUNT.
  std::vector<ProfilingInfo>& profile;
  /// In place of `allocate_output`, for a result that exists already. It may be a sequence, or an
  /// empty handle.
  std::function<void(size_t index, const Tensor& result)> give_output = {};

  /// To be called between steps.
  void throw_if_cancelled() const {
    require(!is_cancelled.load(std::memory_order_relaxed), "the inference was cancelled");
  }
};

/// A device's side of one request. It runs one call at a time, and may hold state between calls.
class Execution {
 public:
  virtual ~Execution() = default;
  virtual void run(const Call& call) = 0;
};

/// A graph compiled for a device. It is used from many threads, and outlives its executions.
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

/// All that the rest of Ferrule knows of a kind of hardware, or of a way to combine several.
class Device {
 public:
  virtual ~Device() = default;
  /// Adds the facts about the device. Throws if it can never honour a setting.
  virtual void describe(Settings& settings) const = 0;
  /// It runs every core operator, and models that are cut into stages. A device that does not is
  /// given only whole graphs, of nodes and types that it supports.
  virtual bool supports_everything() const { return true; }
  virtual bool supports(const Node& /*node*/) const { return true; }
  virtual bool supports(element::Type /*type*/) const { return true; }
  /// `graph` has been optimised. The program keeps no argument.
  virtual std::unique_ptr<Program> compile(const Graph& graph, const ModelCost& cost,
                                           const Config& config) = 0;
};

/// The devices of one Core. Those of a kind are made when one of them is first asked for.
class DeviceRegistry {
 public:
  using Devices = std::vector<std::unique_ptr<Device>>;
  /// Makes all the devices of a kind, or throws and says why there is none. A virtual device keeps
  /// the registry, to reach the devices under it by name.
  using Factory = std::function<Devices(DeviceRegistry&)>;

  explicit DeviceRegistry(std::map<std::string, Factory> factories)
      : factories_(std::move(factories)) {}

  /// "GPU" for the only one of its kind, and otherwise "GPU.0", "GPU.1" and so on.
  static std::string name_of(const std::string& kind, size_t number, size_t count);

  /// Of the devices that are present, which takes looking for every kind.
  std::vector<std::string> names();
  /// "GPU" and "GPU.0" are the same.
  Device& get(const std::string& name);

 private:
  const Devices& of_kind(const std::string& kind);

  const std::map<std::string, Factory> factories_;
  std::recursive_mutex mutex_;
  std::map<std::string, Devices> devices_;
};

}  // namespace ferrule
