#include <numeric>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

template <UnaryKind Kind>
Values unary(NodeContext& node) {
  return {apply(Kind, node.input(0))};
}

template <BinaryKind Kind>
Values binary(NodeContext& node) {
  return {apply(Kind, node.input(0), node.input(1))};
}

template <BinaryKind Kind>
Values swapped(NodeContext& node) {
  return {apply(Kind, node.input(1), node.input(0))};
}

template <BinaryKind Kind>
Values variadic(NodeContext& node) {
  const Values inputs = node.inputs();
  return {std::accumulate(inputs.begin() + 1, inputs.end(), inputs.front(),
                          [](Value a, Value b) { return apply(Kind, a, b); })};
}

Values lower_mean(NodeContext& node) {
  const Value sum = variadic<BinaryKind::add>(node).front();
  return {sum / scalar_like(sum, static_cast<double>(node.inputs().size()))};
}

Values lower_pow(NodeContext& node) {
  const Value base = node.input(0), exponent = node.input(1);
  const bool needs_reals = element::is_real(exponent.type()) && !element::is_real(base.type());
  const element::Type type = needs_reals ? element::f64 : base.type();
  return {cast(apply(BinaryKind::power, cast(base, type), cast(exponent, type)), base.type())};
}

Values lower_mod(NodeContext& node) {
  const BinaryKind kind = node.flag("fmod") ? BinaryKind::remainder : BinaryKind::modulo;
  return {apply(kind, node.input(0), node.input(1))};
}

Values lower_reciprocal(NodeContext& node) { return {1 / node.input(0)}; }

Values lower_bit_shift(NodeContext& node) {
  const auto direction = node.get<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT",
          "the direction must be LEFT or RIGHT, not '{}'", direction);
  const BinaryKind kind = direction == "LEFT" ? BinaryKind::shift_left : BinaryKind::shift_right;
  return {apply(kind, node.input(0), node.input(1))};
}

Values lower_bitwise_not(NodeContext& node) {
  const Value x = node.input(0);
  const Value all_ones = cast(as_scalar(integers(node.graph(), {-1})), x.type());
  return {apply(BinaryKind::bit_xor, x, all_ones)};
}

Values lower_not(NodeContext& node) { return {logical_not(node.input(0))}; }
Values lower_xor(NodeContext& node) { return {logical_not(equal(node.input(0), node.input(1)))}; }
Values lower_is_nan(NodeContext& node) {
  return {logical_not(equal(node.input(0), node.input(0)))};
}

Values lower_is_inf(NodeContext& node) {
  const Value x = node.input(0);
  const auto detect = [&](std::string_view side, double infinity) {
    constexpr double equals_nothing = std::numeric_limits<double>::quiet_NaN();
    return equal(x, scalar_like(x, node.flag(side, true) ? infinity : equals_nothing));
  };
  const Value is_positive = detect("detect_positive", ops::kInfinity);
  return {max(is_positive, detect("detect_negative", -ops::kInfinity))};
}

Values lower_where(NodeContext& node) {
  return {select(node.input(0), node.input(1), node.input(2))};
}

constexpr Lowering kElementwiseTable[] = {
    {"Abs", unary<UnaryKind::abs>},
    {"Acos", unary<UnaryKind::acos>},
    {"Acosh", unary<UnaryKind::acosh>},
    {"Add", binary<BinaryKind::add>},
    {"And", binary<BinaryKind::min>},
    {"Asin", unary<UnaryKind::asin>},
    {"Asinh", unary<UnaryKind::asinh>},
    {"Atan", unary<UnaryKind::atan>},
    {"Atanh", unary<UnaryKind::atanh>},
    {"BitShift", lower_bit_shift},
    {"BitwiseAnd", binary<BinaryKind::bit_and>},
    {"BitwiseNot", lower_bitwise_not},
    {"BitwiseOr", binary<BinaryKind::bit_or>},
    {"BitwiseXor", binary<BinaryKind::bit_xor>},
    {"Ceil", unary<UnaryKind::ceil>},
    {"Cos", unary<UnaryKind::cos>},
    {"Cosh", unary<UnaryKind::cosh>},
    {"Div", binary<BinaryKind::divide>},
    {"Erf", unary<UnaryKind::erf>},
    {"Exp", unary<UnaryKind::exp>},
    {"Expm1", unary<UnaryKind::expm1>},
    {"Floor", unary<UnaryKind::floor>},
    {"Greater", swapped<BinaryKind::less>},
    {"GreaterOrEqual", swapped<BinaryKind::less_equal>},
    {"HardSwish", unary<UnaryKind::hard_swish>},
    {"IsInf", lower_is_inf},
    {"IsNaN", lower_is_nan},
    {"Less", binary<BinaryKind::less>},
    {"LessOrEqual", binary<BinaryKind::less_equal>},
    {"Log", unary<UnaryKind::log>},
    {"Log1p", unary<UnaryKind::log1p>},
    {"Max", variadic<BinaryKind::max>},
    {"Mean", lower_mean},
    {"Min", variadic<BinaryKind::min>},
    {"Mod", lower_mod},
    {"Mul", binary<BinaryKind::multiply>},
    {"Neg", unary<UnaryKind::negate>},
    {"Not", lower_not},
    {"Or", binary<BinaryKind::max>},
    {"Pow", lower_pow},
    {"Reciprocal", lower_reciprocal},
    {"Round", unary<UnaryKind::round>},
    {"Sigmoid", unary<UnaryKind::sigmoid>},
    {"Sign", unary<UnaryKind::sign>},
    {"Sin", unary<UnaryKind::sin>},
    {"Sinh", unary<UnaryKind::sinh>},
    {"Softplus", unary<UnaryKind::softplus>},
    {"Sqrt", unary<UnaryKind::sqrt>},
    {"Sub", binary<BinaryKind::subtract>},
    {"Sum", variadic<BinaryKind::add>},
    {"Tan", unary<UnaryKind::tan>},
    {"Tanh", unary<UnaryKind::tanh>},
    {"Where", lower_where},
    {"Xor", lower_xor},
};

}  // namespace

extern constexpr Family kElementwiseOperators = kElementwiseTable;

}  // namespace ferrule::onnx
