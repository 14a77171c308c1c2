#pragma once

#include "runtime/device.hpp"

namespace ferrule {

/// A device that compiles graphs itself. Checking a model against what it supports, and running
/// one that is cut into stages, are the same for all of them.
class HardwareDevice : public Device {
 public:
  NodeDevices query(const TracedModel& model, const Config& config) const final;
  std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) final;

 private:
  /// `graph` has been optimised. The program keeps neither it nor `cost`.
  virtual std::unique_ptr<Program> compile_graph(const Graph& graph, const ModelCost& cost,
                                                 Settings settings) = 0;
};

}  // namespace ferrule
