#pragma once

#include "devices/cpu/fusion.hpp"
#include "devices/cpu/hardware.hpp"
#include "ops/assembly.hpp"
#include "ops/attention.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "runtime/planner.hpp"

// Each planner adds the steps of one technique, and returns its result, which is never empty.
namespace ferrule::cpu {

struct Planning {
  StepBuilder& steps;
  const Hardware& hardware;

  int64_t tasks_for(int64_t cycles) const { return task_count(cycles, steps.threads()); }
  Operand allocate(View view) const { return steps.allocate(element::f32, std::move(view)); }
  /// The operand, or if its elements along `axis` are not adjacent, a copy in which they are.
  Operand with_innermost(const Operand& operand, int64_t axis) const;
  /// The operand, or if it has many short rows along `axes`, a copy in which they are columns.
  Operand without_short_rows(const Operand& operand, const Axes& axes) const;
};

/// The one place that chooses a technique for a node.
std::vector<Operand> plan_node(const Planning& planning, const NodeTask& node);

/// A MatMul or a convolution with its epilogue. The residual has the result's shape.
struct Layer {
  Operand input;
  Operand weights;
  std::optional<Operand> bias;
  std::optional<Operand> residual;
  Epilogue epilogue;
  Shape output_shape;
  int64_t flops = 0;
  bool has_dense_weights = false;
  std::optional<Place> place;
};

Operand plan_matmul(const Planning& planning, const Layer& layer);
/// One step for layers that differ only in their matrices of weights and their epilogues. A gate
/// without an operand is the result of the layer before.
std::vector<Operand> plan_matmuls(const Planning& planning, std::span<const Layer> layers);
/// `op` is a pool or a fused depthwise convolution.
Operand plan_window_layer(const Planning& planning, const Op& op, const Layer& layer);
Operand plan_pool(const Planning& planning, const ops::Pool& pool, const NodeTask& node);
Operand plan_attention(const Planning& planning, const ops::Attention& op, const NodeTask& node);
Operand plan_chain(const Planning& planning, const Chain& chain, std::span<const Operand> inputs,
                   const Shape& shape, const std::optional<Place>& place = {});
Operand plan_softmax(const Planning& planning, const ops::Softmax& op, const NodeTask& node);
Operand plan_layer_norm(const Planning& planning, const ops::LayerNorm& op, const NodeTask& node);
/// A LayerNorm that subtracts the mean and has no parameters, in its input's own layout.
Operand plan_norm_of_columns(const Planning& planning, const ops::LayerNorm& op,
                             const Operand& input);
Operand plan_sum(const Planning& planning, const Operand& data, const Axes& axes, bool averages);
Operand plan_concat(const Planning& planning, const ops::Concat& op, const NodeTask& node);
/// `pads` are first before and then after every axis, and none is negative.
Operand plan_pad(const Planning& planning, const Operand& input, const Shape& pads,
                 const Operand& filler, const Axes& order);

/// These give the node's results, or none if their technique does not apply to it.
std::vector<Operand> plan_lookup(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_mixed_types(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_reduction(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_resampling(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_recurrence(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_quantized(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_wide_product(const Planning& planning, const NodeTask& node);
std::vector<Operand> plan_forest(const Planning& planning, const NodeTask& node);

}  // namespace ferrule::cpu
