#include <cmath>

#include "formats/onnx/openvino/operands.hpp"

namespace ferrule::onnx::openvino {
namespace {

using ops::Unary;

// OpenVINO gives a constant the rank of the other operand. Without those axes, formulas have the
// spelling that the rewrites know.
Value without_leading_ones(Value x, Value other) {
  if (!x.constant() || x.rank() > other.rank()) return x;
  Shape shape = x.constant().get_shape();
  shape.erase(shape.begin(), std::ranges::find_if(shape, [](int64_t n) { return n != 1; }));
  return std::ssize(shape) == x.rank() ? x : reshape(x, shape);
}

std::pair<Value, Value> operands_of(NodeContext& node) {
  const Value b = without_leading_ones(node.input(1), node.input(0));
  return {without_leading_ones(node.input(0), b), b};
}

std::pair<Value, Value> with_constant_last(NodeContext& node) {
  const auto [a, b] = operands_of(node);
  return a.constant() ? std::pair(b, a) : std::pair(a, b);
}

template <BinaryKind Kind>
Values binary(NodeContext& node) {
  const auto [a, b] =
      ops::Binary{Kind}.is_commutative() ? with_constant_last(node) : operands_of(node);
  return {apply(Kind, a, b)};
}

Values lower_multiply(NodeContext& node) {
  const auto [a, b] = with_constant_last(node);
  return {b.rank() == 0 && scalar_of(b) == -1 ? apply(UnaryKind::negate, a) : a * b};
}

Values lower_divide(NodeContext& node) {
  const auto [a, b] = operands_of(node);
  const bool rounds_down = node.flag("m_pythondiv", true) && !element::is_real(a.type());
  return {rounds_down ? (a - apply(BinaryKind::modulo, a, b)) / b : a / b};
}

Values lower_power(NodeContext& node) {
  const auto [x, y] = operands_of(node);
  const double exponent =
      y.rank() == 0 && element::is_real(x.type()) ? scalar_of(y).value_or(0) : 0;
  if (exponent == -1) return {1 / x};
  if (exponent == 0.5) return {sqrt(x)};
  if (exponent == -0.5) return {1 / sqrt(x)};
  return {apply(BinaryKind::power, x, y)};
}

Values lower_squared_difference(NodeContext& node) {
  const Value difference = node.input(0) - node.input(1);
  return {difference * difference};
}

Values lower_not_equal(NodeContext& node) { return {lower_as("Xor", node)}; }

template <BinaryKind OfIntegers, BinaryKind OfBooleans>
Values bitwise(NodeContext& node) {
  return node.input(0).type() == element::boolean ? binary<OfBooleans>(node)
                                                  : binary<OfIntegers>(node);
}

Values lower_bitwise_xor(NodeContext& node) {
  return {lower_as(node.input(0).type() == element::boolean ? "Xor" : "BitwiseXor", node)};
}

Values lower_bitwise_not(NodeContext& node) {
  return {lower_as(node.input(0).type() == element::boolean ? "Not" : "BitwiseNot", node)};
}

Values lower_is_finite(NodeContext& node) {
  const Value x = node.input(0);
  return {less(abs(x), scalar_like(x, ops::kInfinity))};
}

template <UnaryKind Kind>
Values rounding(NodeContext& node) {
  const Value x = node.input(0);
  return {element::is_real(x.type()) ? apply(Kind, x) : x};
}

Values lower_round(NodeContext& node) {
  const Value x = node.input(0), nearest = rounding<UnaryKind::round>(node).front();
  const bool is_away =
      node.choice<bool>("mode", {{"half_to_even", false}, {"half_away_from_zero", true}});
  if (!is_away || nearest == x) return {nearest};
  const Value is_tie = equal(abs(x - nearest), scalar_like(x, 0.5));
  return {select(is_tie, x + apply(UnaryKind::sign, x) * 0.5, nearest)};
}

Values lower_clamp(NodeContext& node) {
  const Value x = node.input(0);
  const auto low = node.get<float>("min"), high = node.get<float>("max");
  if (element::is_real(x.type())) return {apply(Unary{UnaryKind::clip, low, high}, x)};
  // An f32 would round the bounds of large integers.
  const auto bound = [&](std::string_view name, double rounded) {
    int64_t exact = 0;
    const bool is_whole = parse_attribute(node.get<std::string>(name), exact);
    return scalar_like(x, is_whole ? static_cast<double>(exact) : rounded);
  };
  return {min(max(x, bound("min", std::ceil(low))), bound("max", std::floor(high)))};
}

float parameter(NodeContext& node, size_t index) {
  return static_cast<float>(constant_number(node, index));
}

Values lower_prelu(NodeContext& node) {
  const Value x = node.input(0), slope = node.input(1);
  if (scalar_of(slope)) {
    return {apply(Unary{UnaryKind::leaky_relu, parameter(node, 1)}, x)};
  }
  const bool is_by_channel =
      slope.rank() == 1 && x.rank() > 1 && slope.shape()[0].value() == x.shape()[1].value();
  return {Delegate("PRelu")({x, is_by_channel ? per_channel(slope, x) : slope})};
}

Values lower_gelu(NodeContext& node) {
  const auto kind = node.choice<UnaryKind>(
      "approximation_mode", {{"erf", UnaryKind::gelu}, {"tanh", UnaryKind::gelu_tanh}});
  return {apply(kind, node.input(0))};
}

Values lower_swish(NodeContext& node) {
  return {swish(node.input(0), node.optional_input(1) ? parameter(node, 1) : 1)};
}

Values lower_hard_sigmoid(NodeContext& node) {
  const Unary op{UnaryKind::hard_sigmoid, parameter(node, 1), parameter(node, 2)};
  return {apply(op, node.input(0))};
}

Values lower_h_sigmoid(NodeContext& node) {
  return {apply(Unary{UnaryKind::hard_sigmoid, 1.0F / 6, 0.5F}, node.input(0))};
}

Values lower_selu(NodeContext& node) {
  return {apply(Unary{UnaryKind::elu, parameter(node, 1)}, node.input(0)) * parameter(node, 2)};
}

constexpr Lowering kArithmeticLayerTable[] = {
    {"Add", binary<BinaryKind::add>},
    {"BitwiseAnd", bitwise<BinaryKind::bit_and, BinaryKind::min>},
    {"BitwiseLeftShift", binary<BinaryKind::shift_left>},
    {"BitwiseNot", lower_bitwise_not},
    {"BitwiseOr", bitwise<BinaryKind::bit_or, BinaryKind::max>},
    {"BitwiseRightShift", binary<BinaryKind::shift_right>},
    {"BitwiseXor", lower_bitwise_xor},
    {"Ceiling", rounding<UnaryKind::ceil>},
    {"Clamp", lower_clamp},
    {"Divide", lower_divide},
    {"Floor", rounding<UnaryKind::floor>},
    {"Gelu", lower_gelu},
    {"HSigmoid", lower_h_sigmoid},
    {"HardSigmoid", lower_hard_sigmoid},
    {"IsFinite", lower_is_finite},
    {"Maximum", binary<BinaryKind::max>},
    {"Minimum", binary<BinaryKind::min>},
    {"Mod", binary<BinaryKind::remainder>},
    {"Multiply", lower_multiply},
    {"NotEqual", lower_not_equal},
    {"PReLU", lower_prelu},
    {"PRelu", lower_prelu},
    {"Power", lower_power},
    {"Round", lower_round},
    {"Selu", lower_selu},
    {"SquaredDifference", lower_squared_difference},
    {"Subtract", binary<BinaryKind::subtract>},
    {"Swish", lower_swish},
};

}  // namespace

extern constexpr Family kArithmeticLayers = kArithmeticLayerTable;

}  // namespace ferrule::onnx::openvino
