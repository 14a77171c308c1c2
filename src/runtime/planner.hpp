#pragma once

#include <list>

#include "runtime/kv_cache.hpp"
#include "runtime/step_builder.hpp"

namespace ferrule {

/// A node whose shapes are all known, and whose result is not empty.
struct NodeTask {
  const Op& op;
  Inputs infos;
  std::span<const Operand> inputs;
  std::span<const ValueInfo> outputs;
  /// Of the first output.
  std::optional<Place> place;

  Shape output_shape(size_t index = 0) const { return to_shape(outputs[index].shape); }
};

/// A device's part of planning: adds the steps that compute a node, and returns where they leave
/// its outputs, in whatever layout suits them.
using NodePlanner = std::function<std::vector<Operand>(StepBuilder&, const NodeTask&)>;

/// The node planner that runs every operator's reference kernel.
std::vector<Operand> plan_reference_kernel(StepBuilder& steps, const NodeTask& node);

/// Turns a graph and the shapes of its inputs into steps. Shape arithmetic is done on the way, and
/// views only change strides, so neither leaves a step. It plans one segment at a time.
///
/// A decoder has new shapes for every token, but few of its nodes see them. So once a cache has
/// changed its length, the other nodes are planned once, as an outline, and only its gaps anew.
class Planner {
 public:
  Planner(const Graph& graph, NodePlanner plan_node, Remote remote);
  ~Planner();

  /// Those that can grow in place.
  std::span<const KvCache> caches() const { return caches_; }

  /// `growing` is as a `Call` has it.
  Segment plan(std::vector<Shape> input_shapes, std::span<const KvCache> growing, Team& team);
  /// The segment after `cut`, given the values of its probes.
  Segment resume(const Segment::Cut& cut, std::span<const Tensor> probes,
                 std::span<const KvCache> growing, Team& team);

 private:
  class Walk;
  struct Planned;
  struct Outline;

  Segment plan_whole(std::span<const Shape> input_shapes, std::span<const KvCache> growing,
                     Team& team, std::vector<Planned>* values = nullptr);
  /// Finds what varies between the last shapes and the outline's, besides what it has marked
  /// already.
  void draw(Outline& outline, Team& team);

  const Graph& graph_;
  NodePlanner plan_node_;
  Remote remote_;
  WeightStore weights_;
  std::vector<int> uses_;
  std::vector<std::optional<Place>> places_;  // by value; only the host's steps can use them
  std::vector<size_t> last_reader_;  // by value, the index of a node; past the last for an output
  /// By value: it is a few integers that only a run can tell, and a later shape depends on them.
  std::vector<bool> decides_shape_;
  /// By value, and empty between walks. A model with many cuts cannot afford to make it anew.
  std::vector<Planned> values_;

  std::vector<KvCache> caches_;
  std::vector<Shape> last_shapes_;
  std::list<Outline> outlines_;  // the newest first
};

}  // namespace ferrule
