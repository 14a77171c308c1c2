#pragma once

#include "runtime/step_builder.hpp"

namespace ferrule {

/// A node whose shapes are all known, and whose result is not empty.
struct NodeTask {
  const Op& op;
  Inputs infos;
  std::span<const Operand> inputs;
  std::span<const ValueInfo> outputs;

  Shape output_shape(size_t index = 0) const { return to_shape(outputs[index].shape); }
};

/// A device's part of planning: adds the steps that compute a node, and returns where they leave
/// its outputs, in whatever layout suits them.
using NodePlanner = std::function<std::vector<Operand>(StepBuilder&, const NodeTask&)>;

/// The node planner that runs every operator's reference kernel.
std::vector<Operand> plan_reference_kernel(StepBuilder& steps, const NodeTask& node);

/// Turns a graph and the shapes of its inputs into steps. Shape arithmetic is done on the way, and
/// views only change strides, so neither leaves a step. It plans one segment at a time.
class Planner {
 public:
  Planner(const Graph& graph, NodePlanner plan_node, Remote remote);
  ~Planner();

  Segment plan(std::span<const Shape> input_shapes, Team& team);
  /// The segment after `cut`, given the values of its probes.
  Segment resume(const Segment::Cut& cut, std::span<const Tensor> probes, Team& team);

 private:
  class Walk;
  struct Planned;

  const Graph& graph_;
  NodePlanner plan_node_;
  Remote remote_;
  WeightStore weights_;
  std::vector<int> uses_;
  std::vector<size_t> last_reader_;  // by value, the index of a node; past the last for an output
  /// By value: it is a few integers that only a run can tell, and a later shape depends on them.
  std::vector<bool> decides_shape_;
  /// By value, and empty between walks. A model with many cuts cannot afford to make it anew.
  std::vector<Planned> values_;
};

}  // namespace ferrule
