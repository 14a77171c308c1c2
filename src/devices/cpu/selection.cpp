#include <algorithm>

#include "devices/cpu/planners.hpp"
#include "ops/reduction.hpp"

namespace ferrule::cpu {
namespace {

using Residual = Epilogue::Residual;

Operand plan_main(const Planning& planning, const ops::MatMul& /*op*/, const Layer& layer) {
  return plan_matmul(planning, layer);
}

Operand plan_main(const Planning& planning, const ops::Conv& conv, const Layer& layer) {
  const bool is_depthwise = conv.groups > 1 && conv.groups == layer.input.shape()[1] &&
                            conv.groups == layer.output_shape[1];
  if (is_depthwise) return plan_depthwise(planning, conv, layer);
  return plan_direct_convolution(planning, conv, layer);
}

template <class Main>
Operand plan_fused(const Planning& planning, const Fused<Main>& op, const NodeTask& node) {
  const Epilogue& epilogue = op.epilogue;
  Layer layer{node.inputs[0],
              node.inputs[1],
              {},
              {},
              epilogue,
              to_shape(op.main.infer(node.infos.first(2)).shape)};
  if (epilogue.has_bias) layer.bias = planning.steps.dense(node.inputs[2]);
  if (epilogue.residual == Residual::none) return plan_main(planning, op.main, layer);
  if (node.inputs.back().shape() == layer.output_shape) {
    layer.residual = node.inputs.back();
    return plan_main(planning, op.main, layer);
  }

  // The sum turns out to broadcast, so it is a step of its own after all.
  Chain rest{{{ops::Binary{ops::Binary::Kind::add}, {0, 1}}}};
  if (epilogue.residual == Residual::before_activation && epilogue.activation) {
    rest.links.push_back({*epilogue.activation, {2}});
    layer.epilogue.activation.reset();
  }
  layer.epilogue.residual = Residual::none;
  const std::array terms{plan_main(planning, op.main, layer), node.inputs.back()};
  return plan_chain(planning, rest, terms, node.output_shape());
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
  if (const auto* chain = op.as<Chain>()) {
    return plan_chain(planning, *chain, node.inputs, node.output_shape());
  }

  const auto is_empty = [](const Operand& input) { return input.view.size() == 0; };
  if (node.outputs[0].type != element::f32 || std::ranges::any_of(node.inputs, is_empty)) {
    return std::nullopt;
  }
  if (const auto* attention = op.as<ops::Attention>())
    return plan_attention(planning, *attention, node);
  if (const auto* softmax = op.as<ops::Softmax>()) return plan_softmax(planning, *softmax, node);
  if (const auto* norm = op.as<ops::LayerNorm>()) return plan_layer_norm(planning, *norm, node);
  if (const auto* pool = op.as<ops::Pool>(); pool != nullptr && pool->window.axes.size() <= 2) {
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
  if (auto result = plan_arithmetic(planning, node)) return {std::move(*result)};
  if (auto result = plan_movement(planning, node)) return {std::move(*result)};
  return plan_reference_kernel(planning.steps, node);
}

}  // namespace ferrule::cpu
