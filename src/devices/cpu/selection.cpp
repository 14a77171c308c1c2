#include <algorithm>
#include <utility>

#include "devices/cpu/convolution/convolution.hpp"
#include "devices/cpu/convolution/depth_first.hpp"
#include "devices/cpu/convolution/pixels.hpp"
#include "devices/cpu/convolution/winograd.hpp"
#include "devices/cpu/convolution/winograd_choice.hpp"
#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/narrow/narrow_product.hpp"
#include "devices/cpu/products/destination.hpp"
#include "devices/cpu/products/siblings.hpp"
#include "devices/cpu/steps/decoding.hpp"
#include "devices/cpu/steps/rotary.hpp"
#include "ops/reduction.hpp"

namespace ferrule::cpu {
namespace {

using Residual = Epilogue::Residual;

Operand plan_main(const Planning& planning, const Fused<ops::MatMul>& op, const Layer& layer) {
  return op.halved && has_few_rows(layer) ? plan_narrow_product(planning, *op.halved, layer)
                                          : plan_matmul(planning, layer);
}

Operand plan_main(const Planning& planning, const Fused<NarrowMatMul>& op, const Layer& layer) {
  return plan_narrow_product(planning, *op.main.matrix, layer);
}

std::optional<WinogradForm> winograd_for(const Planning& planning, const Fused<ops::Conv>& op,
                                         const Layer& layer) {
  if (!op.has_dense_weights || are_few(planning.hardware, layer.weights, op.main.groups)) {
    return std::nullopt;
  }
  return choose_winograd(planning, op.main, layer);
}

Operand plan_dense_convolution(const Planning& planning, const Fused<ops::Conv>& op,
                               const Layer& layer, const std::optional<Prologue>& prologue) {
  const std::optional<WinogradForm> form = winograd_for(planning, op, layer);
  return form ? plan_winograd(planning, op.main, layer, *form, prologue)
              : plan_direct_convolution(planning, op.main, layer, prologue);
}

// Gives a convolution with more filters than channels a channel for each filter.
Operand repeat_groups(const Planning& planning, const Operand& input, int64_t groups,
                      int64_t times) {
  if (times == 1) return input;
  Shape shape = input.shape(), split = shape;
  shape[1] *= times;
  split[1] /= groups;
  split.insert(split.begin() + 1, {groups, 1});
  const View source = input.view.reshaped(split).value();
  split[2] = times;
  Operand result = planning.allocate(View::dense(shape, channels_last(shape.size())));
  planning.steps.copy(input.with(source.broadcast(split)),
                      result.with(result.view.reshaped(split).value()));
  return result;
}

Operand plan_main(const Planning& planning, const Fused<ops::Conv>& op, const Layer& layer) {
  const ops::Conv& conv = op.main;
  // Groups that are a fraction of a vector would leave the rest of a tile's lanes idle.
  const int64_t group_size = layer.weights.shape()[1], lanes = planning.hardware.kernels->lanes;
  const bool is_narrow = group_size > 0 && group_size < lanes && lanes % group_size == 0;
  const int64_t channels = layer.input.shape()[1], filters = layer.output_shape[1];
  if (conv.groups > 1 && is_narrow && filters % channels == 0 && filters / conv.groups < lanes) {
    Layer even = layer;
    even.input = repeat_groups(planning, layer.input, conv.groups, filters / channels);
    return plan_window_layer(planning, op, even);
  }
  return plan_dense_convolution(planning, op, layer, std::nullopt);
}

// `others` starts with the operator's inputs after the first. The residual may have any shape.
template <class Main>
Layer make_layer(const Planning& planning, const Fused<Main>& op, const Operand& input,
                 std::span<const Operand> others) {
  const ValueInfo data{element::f32, to_dims(input.shape())},
      weights{element::f32, to_dims(others[0].shape())};
  const std::array infos{&data, &weights};
  Layer layer{input, others[0], {}, {}, op.epilogue, to_shape(op.main.infer({infos}).shape)};
  layer.flops = op.main.flops({infos}, layer.output_shape);
  layer.has_dense_weights = op.has_dense_weights;
  if (op.epilogue.has_bias) layer.bias = planning.steps.dense(others[1]);
  if (op.epilogue.residual != Residual::none) layer.residual = others[op.epilogue.input_count()];
  return layer;
}

bool has_broadcast_residual(const Layer& layer) {
  return layer.residual && layer.residual->shape() != layer.output_shape;
}

// The epilogue's factors and terms, in steps of their own.
Operand plan_affine(const Planning& planning, const Epilogue& epilogue, Operand x, size_t axis) {
  Shape by_column(x.shape().size(), 1);
  by_column[axis] = x.shape()[axis];
  for (const auto& [numbers, kind] : {std::pair{epilogue.factors, ops::Binary::Kind::multiply},
                                      std::pair{epilogue.terms, ops::Binary::Kind::add}}) {
    if (numbers == nullptr) break;
    const Operand constant = planning.steps.constant(
        make_tensor(by_column, std::vector(numbers, numbers + by_column[axis])));
    x = plan_chain(planning, {{{ops::Binary{kind}, {0, 1}}}}, std::array{x, constant}, x.shape());
  }
  return x;
}

template <class Main>
Operand plan_layer(const Planning& planning, const Fused<Main>& op, Layer layer) {
  if (!has_broadcast_residual(layer)) return plan_main(planning, op, layer);
  // The sum is a step of its own after all.
  const bool defers_affine = op.affine && layer.epilogue.residual == Residual::before_activation;
  if (defers_affine) layer.epilogue.factors = layer.epilogue.terms = nullptr;
  const Chain rest = take_residual(layer.epilogue);
  const Operand residual = *std::exchange(layer.residual, {});
  const std::optional<Place> place = std::exchange(layer.place, {});
  const Shape shape =
      to_shape(broadcast_shapes(to_dims(layer.output_shape), to_dims(residual.shape())));
  Operand result = plan_chain(planning, rest, std::array{plan_main(planning, op, layer), residual},
                              shape, place);
  if (!defers_affine) return result;
  const size_t axis = std::same_as<Main, ops::Conv> ? 1 : shape.size() - 1;
  return plan_affine(planning, op.epilogue, result, axis);
}

template <class Main>
Operand plan_fused(const Planning& planning, const Fused<Main>& op, const NodeTask& node) {
  Layer layer = make_layer(planning, op, node.inputs[0], node.inputs.subspan(1));
  layer.place = node.place;
  return plan_layer(planning, op, std::move(layer));
}

Operand plan_prefaced(const Planning& planning, const PrefacedConv& op, const NodeTask& node) {
  const std::span inputs = node.inputs.first(op.chain_inputs);
  const Shape shape = to_shape(op.chain.infer(node.infos.first(op.chain_inputs)).shape);
  const View view = View::dense(shape, channels_last(shape.size()));
  Layer layer =
      make_layer(planning, op.conv, {element::f32, view}, node.inputs.subspan(op.chain_inputs));
  layer.place = node.place;
  if (!has_broadcast_residual(layer) && suits_prologue(inputs, shape)) {
    return plan_dense_convolution(planning, op.conv, layer, Prologue(planning, op, inputs, layer));
  }
  layer.input =
      view.size() == 0 ? planning.allocate(view) : plan_chain(planning, op.chain, inputs, shape);
  return plan_layer(planning, op.conv, std::move(layer));
}

Layer make_layer(const ops::Pool& pool, const Operand& input) {
  const Dims shape = to_dims(input.shape());
  return {.input = input, .output_shape = to_shape(pool.window.output_shape(shape, shape[1]))};
}

std::vector<Stage> make_stages(const Planning& planning, const WindowBlock& block,
                               const NodeTask& node) {
  std::vector<Stage> stages;
  Operand data = node.inputs[0];
  std::span<const Operand> others = node.inputs.subspan(1);
  for (const WindowBlock::Member& member : block.members) {
    const auto* conv = member.op.as<Fused<ops::Conv>>();
    stages.push_back({&member, conv != nullptr ? make_layer(planning, *conv, data, others)
                                               : make_layer(*member.op.as<ops::Pool>(), data)});
    data = {element::f32, View::dense(stages.back().layer.output_shape)};
    others = others.subspan(member.other_input_count());
  }
  stages.back().layer.place = node.place;
  return stages;
}

std::vector<Operand> plan_block(const Planning& planning, const WindowBlock& block,
                                const NodeTask& node) {
  std::vector<Stage> stages = make_stages(planning, block, node);
  Stage& first = stages.front();
  Stage& last = stages.back();
  Stage& window = stages[block.starts_dense ? 1 : 0];
  const auto plan_alone = [&](Stage& stage, const Operand& input) {
    const Op& op = stage.member->op;
    planning.steps.begin_node(*stage.member->origin, op.name());
    stage.layer.input = input;
    if (element_count(stage.layer.output_shape) == 0) {
      return planning.allocate(View::dense(stage.layer.output_shape));
    }
    const auto* conv = op.as<Fused<ops::Conv>>();
    return conv != nullptr ? plan_layer(planning, *conv, stage.layer)
                           : plan_window_layer(planning, op, stage.layer);
  };

  const auto is_unusual = [](const Stage& stage) {
    return has_broadcast_residual(stage.layer) || element_count(stage.layer.output_shape) == 0;
  };
  if (std::ranges::any_of(stages, is_unusual) ||
      !has_tasks_for_depth_first(planning, window.layer)) {
    std::vector results{node.inputs[0]};
    for (Stage& stage : stages) results[0] = plan_alone(stage, results[0]);
    if (block.gives_means) results.push_back(plan_sum(planning, results[0], {2, 3}, true));
    return results;
  }

  Stages together{block.starts_dense ? &first : nullptr, &window,
                  &last != &window ? &last : nullptr, block.gives_means};
  if (block.starts_dense &&
      winograd_for(planning, *first.member->op.as<Fused<ops::Conv>>(), first.layer)) {
    window.layer.input = plan_alone(first, node.inputs[0]);
    planning.steps.begin_node(*window.member->origin, window.member->op.name());
    together.dense = nullptr;
  }
  BlockResults results = plan_depth_first(planning, together);
  if (together.pointwise == nullptr || results.includes_pointwise) return results.outputs;
  return {plan_alone(last, results.outputs[0])};
}

std::vector<Operand> plan_siblings(const Planning& planning, const SiblingProducts& siblings,
                                   const NodeTask& node) {
  std::vector<Layer> layers;
  std::span<const Operand> others = node.inputs.subspan(1);
  for (Fused<ops::MatMul> op : siblings.members) {
    const Residual residual = std::exchange(op.epilogue.residual, Residual::none);
    layers.push_back(make_layer(planning, op, node.inputs[0], others));
    layers.back().epilogue.residual = residual;
    others = others.subspan(1 + op.epilogue.input_count());
  }
  if (!has_few_rows(layers[0]) ||
      std::ranges::count(siblings.members, nullptr, &Fused<ops::MatMul>::halved) > 0) {
    return plan_matmuls(planning, layers);
  }
  std::vector<Operand> results;
  for (Layer& layer : layers) {
    if (layer.epilogue.residual == Residual::gate) layer.residual = results.back();
    results.push_back(plan_main(planning, siblings.members[results.size()], layer));
  }
  return results;
}

std::optional<Operand> plan_movement(const Planning& planning, const NodeTask& node) {
  if (const auto* op = node.op.as<ops::Concat>()) return plan_concat(planning, *op, node);
  if (node.op == ops::Pad{ops::Pad::Mode::constant}) {
    const Shape pads = to_shape(node.infos[1].contents.value());
    if (std::ranges::any_of(pads, [](int64_t pad) { return pad < 0; })) return std::nullopt;
    const Operand filler = node.inputs[2].with({});
    return plan_pad(planning, node.inputs[0], pads, filler, node.inputs[0].view.order());
  }
  return std::nullopt;
}

std::optional<Operand> plan_arithmetic(const Planning& planning, const NodeTask& node) {
  const Op& op = node.op;
  if (const auto* fused = op.as<Fused<ops::Conv>>()) return plan_fused(planning, *fused, node);
  if (const auto* fused = op.as<Fused<ops::MatMul>>()) return plan_fused(planning, *fused, node);
  if (const auto* fused = op.as<Fused<NarrowMatMul>>()) return plan_fused(planning, *fused, node);
  if (const auto* fused = op.as<PrefacedConv>()) return plan_prefaced(planning, *fused, node);
  if (const auto* chain = op.as<Chain>()) {
    return plan_chain(planning, *chain, node.inputs, node.output_shape(), node.place);
  }

  const auto is_empty = [](const Operand& input) { return input.view.size() == 0; };
  if (node.outputs[0].type != element::f32 || std::ranges::any_of(node.inputs, is_empty)) {
    return std::nullopt;
  }
  if (const auto* attention = op.as<ops::Attention>())
    return plan_attention(planning, *attention, node);
  if (const auto* softmax = op.as<ops::Softmax>()) return plan_softmax(planning, *softmax, node);
  if (const auto* norm = op.as<ops::LayerNorm>()) return plan_layer_norm(planning, *norm, node);
  if (const auto* pool = op.as<ops::Pool>(); pool != nullptr && pool->window.axes.size() <= 3) {
    return plan_pool(planning, *pool, node);
  }
  using Kind = ops::Reduce::Kind;
  if (const auto* reduce = op.as<ops::Reduce>();
      reduce != nullptr && (reduce->kind == Kind::sum || reduce->kind == Kind::mean)) {
    return plan_sum(planning, node.inputs[0], reduce->axes, reduce->kind == Kind::mean);
  }
  return std::nullopt;
}

}  // namespace

Operand Planning::with_innermost(const Operand& operand, int64_t axis) const {
  if (operand.view.strides[axis] == 1 || operand.shape()[axis] == 1) return operand;
  return steps.in_order(operand, ending_with(axis, all_axes(operand.view.rank())));
}

std::vector<Operand> plan_node(const Planning& planning, const NodeTask& node) {
  if (const auto* op = node.op.as<SiblingProducts>()) return plan_siblings(planning, *op, node);
  if (const auto* block = node.op.as<WindowBlock>()) return plan_block(planning, *block, node);
  if (auto results = plan_decoding(planning, node); !results.empty()) return results;
  if (auto result = plan_arithmetic(planning, node)) return {std::move(*result)};
  if (auto result = plan_movement(planning, node)) return {std::move(*result)};
  for (const auto plan :
       {plan_lookup, plan_mixed_types, plan_reduction, plan_resampling, plan_recurrence,
        plan_quantized, plan_forest, plan_rotary, plan_pixels, plan_wide_product}) {
    if (std::vector<Operand> results = plan(planning, node); !results.empty()) return results;
  }
  return plan_reference_kernel(planning.steps, node);
}

}  // namespace ferrule::cpu
