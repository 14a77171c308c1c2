#include <algorithm>
#include <cmath>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

using ops::Unary;

Values lower_relu(NodeContext& node) { return {apply(ops::kRelu, node.input(0))}; }

Values lower_clip(NodeContext& node) {
  Value x = node.input(0);
  const auto bound = [&](Value given) { return cast(as_scalar(given), x.type()); };
  if (const Value low = node.optional_operand(1, "min", 11)) x = max(x, bound(low));
  if (const Value high = node.optional_operand(2, "max", 11)) x = min(x, bound(high));
  return {x};
}

Values lower_leaky_relu(NodeContext& node) {
  return {apply(Unary{UnaryKind::leaky_relu, node.real("alpha", 0.01F)}, node.input(0))};
}

Values lower_prelu(NodeContext& node) {
  const Value x = node.input(0), slope = node.input(1), zero = scalar_like(x, 0);
  // Without a choice, the formula fuses with its neighbours; but it multiplies zeros by the slope.
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (slope.constant() && std::ranges::all_of(to_vector<double>(slope.constant()), is_finite)) {
    return {max(x, zero) + min(x, zero) * slope};
  }
  return {select(less(x, zero), x * slope, x)};
}

Values lower_thresholded_relu(NodeContext& node) {
  const Value x = node.input(0);
  return {select(less(scalar_like(x, node.real("alpha", 1)), x), x, scalar_like(x, 0))};
}

Values lower_shrink(NodeContext& node) {
  const element::Type type = node.input(0).type();
  const Value x = as_reals(node.input(0), element::f64);
  const float bias = node.real("bias", 0), threshold = node.real("lambd", 0.5F);
  const Value upper = select(less(scalar_like(x, threshold), x), x - bias, scalar_like(x, 0));
  return {cast(select(less(x, scalar_like(x, -threshold)), x + bias, upper), type)};
}

Value elu(Value x, float alpha) { return apply(Unary{UnaryKind::elu, alpha}, x); }

Values lower_elu(NodeContext& node) { return {elu(node.input(0), node.real("alpha", 1))}; }

Values lower_selu(NodeContext& node) {
  return {elu(node.input(0), node.real("alpha", 1.6732632F)) * node.real("gamma", 1.050701F)};
}

Values lower_celu(NodeContext& node) {
  const Value x = node.input(0);
  const Value alpha = scalar_like(x, node.real("alpha", 1));
  return {elu(x / alpha, 1) * alpha};
}

Values lower_gelu(NodeContext& node) {
  const auto kind = node.choice<UnaryKind>(
      "approximate", {{"none", UnaryKind::gelu}, {"tanh", UnaryKind::gelu_tanh}});
  return {apply(kind, node.input(0))};
}

Values lower_hard_sigmoid(NodeContext& node) {
  const Unary op{UnaryKind::hard_sigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5F)};
  return {apply(op, node.input(0))};
}

Values lower_mish(NodeContext& node) {
  const Value x = node.input(0);
  return {x * apply(UnaryKind::tanh, apply(UnaryKind::softplus, x))};
}

Values lower_softsign(NodeContext& node) {
  const Value x = node.input(0);
  return {x / (abs(x) + 1)};
}

Values lower_swish(NodeContext& node) { return {swish(node.input(0), node.real("alpha", 1))}; }

constexpr Lowering kActivationTable[] = {
    {"Celu", lower_celu},
    {"Clip", lower_clip},
    {"Elu", lower_elu},
    {"Gelu", lower_gelu},
    {"HardSigmoid", lower_hard_sigmoid},
    {"LeakyRelu", lower_leaky_relu},
    {"Mish", lower_mish},
    {"PRelu", lower_prelu},
    {"Relu", lower_relu},
    {"Selu", lower_selu},
    {"Shrink", lower_shrink},
    {"Softsign", lower_softsign},
    {"Swish", lower_swish},
    {"ThresholdedRelu", lower_thresholded_relu},
};

}  // namespace

extern constexpr Family kActivationOperators = kActivationTable;

}  // namespace ferrule::onnx
