#include "devices/gpu/expression.hpp"

#include "devices/gpu/dialect.hpp"
#include "ops/elementwise.hpp"

// Each operator means what its reference kernel in ops/elementwise.cpp does. In the formulas here,
// the arguments are a, b and c, and U is the unsigned type that integers wrap in.
namespace ferrule::gpu {
namespace {

std::string_view formula_of(const ops::Unary& op, element::Type type) {
  using enum ops::Unary::Kind;
  const bool is_real = element::is_real(type);
  switch (op.kind) {
    case abs: return is_real ? "fabs({a})" : "{a} > 0 ? {a} : 0 - ({U}){a}";
    case negate: return is_real ? "-{a}" : "0 - ({U}){a}";
    case sign: return "{a} > 0 ? 1 : {a} < 0 ? -1 : {a}";
    case clip: return "{a} > {beta} ? ({T}){beta} : {a} < {alpha} ? ({T}){alpha} : {a}";
    case acos: return "acos({a})";
    case acosh: return "acosh({a})";
    case asin: return "asin({a})";
    case asinh: return "asinh({a})";
    case atan: return "atan({a})";
    case atanh: return "atanh({a})";
    case ceil: return "ceil({a})";
    case cos: return "cos({a})";
    case cosh: return "cosh({a})";
    case elu: return "{a} < 0 ? {alpha} * expm1({a}) : {a}";
    case erf: return "erf({a})";
    case exp: return "exp({a})";
    case expm1: return "expm1({a})";
    case floor: return "floor({a})";
    case gelu: return "0.5f * {a} * erfc({a} * -0.70710678f)";
    case gelu_tanh: return "{a} * sigmoid(1.59576912f * {a} * (1.0f + 0.044715f * {a} * {a}))";
    case hard_sigmoid: return "to_unit({alpha} * {a} + {beta})";
    case hard_swish: return "{a} * to_unit({a} / 6.0f + 0.5f)";
    case leaky_relu: return "{a} < 0 ? {alpha} * {a} : {a}";
    case log: return "log({a})";
    case log1p: return "log1p({a})";
    case round: return "rint({a})";
    case sigmoid: return "sigmoid({a})";
    case silu: return "{a} * sigmoid({a})";
    case sin: return "sin({a})";
    case sinh: return "sinh({a})";
    case softplus: return "fmax({a}, 0.0f) + log1p(exp(-fabs({a})))";
    case sqrt: return "sqrt({a})";
    case tan: return "tan({a})";
    case tanh: return "tanh({a})";
  }
  return {};
}

std::string formula_of(const ops::Binary& op, element::Type type) {
  using enum ops::Binary::Kind;
  const bool is_real = element::is_real(type);
  // The least integer over -1 would trap.
  const auto dividing = [&](std::string_view by_minus_one, std::string_view otherwise) {
    return fmt::format(
        "{{b}} == 0 ? ({{T}})FAIL(0, -1) : {}{}",
        is_signed_integer(type) ? fmt::format("{{b}} == -1 ? ({{T}})({}) : ", by_minus_one) : "",
        otherwise);
  };
  switch (op.kind) {
    case add: return "({U}){a} + ({U}){b}";
    case subtract: return "({U}){a} - ({U}){b}";
    case multiply: return "({U}){a} * ({U}){b}";
    case divide: return is_real ? "{a} / {b}" : dividing("0 - ({U}){a}", "{a} / {b}");
    case power: return is_real ? "pow({a}, {b})" : "integer_power({a}, {b}, {b} < 0)";
    case min: return "LEAST({a}, {b})";
    case max: return "GREATEST({a}, {b})";
    case modulo:
      return is_real ? "real_modulo({a}, {b})"
                     : dividing("0",
                                "{a} % {b} + ({a} % {b} != 0 && ({a} > 0) != ({b} > 0) ? {b} : 0)");
    case remainder: return is_real ? "fmod({a}, {b})" : dividing("0", "{a} % {b}");
    case bit_and: return "{a} & {b}";
    case bit_or: return "{a} | {b}";
    case bit_xor: return "{a} ^ {b}";
    case shift_left: return "({U}){b} < 8 * sizeof({T}) ? ({U}){a} << {b} : 0";
    case shift_right: return "({U}){b} < 8 * sizeof({T}) ? {a} >> {b} : {a} < 0 ? -1 : 0";
    case equal: return "{a} == {b}";
    case less: return "{a} < {b}";
    case less_equal: return "{a} <= {b}";
  }
  return {};
}

std::string formula_of(const ops::Cast& op, element::Type from) {
  if (op.to == element::boolean) return "{a} != 0";
  if (element::is_real(op.to)) return from_storage(op.to, to_storage(op.to, "(float){a}"));
  if (!element::is_real(from)) return "{a}";
  return fmt::format(
      "{{a}} >= (float)({0}) ? ({{T}})({0}) : {{a}} <= (float)({1}) ? ({{T}})({1}) : "
      "{{a}} != {{a}} ? 0 : ({{T}}){{a}}",
      greatest_of(op.to), least_of(op.to));
}

std::string formula_of(const Op& op, element::Type type) {
  if (const auto* unary = op.as<ops::Unary>()) return std::string(formula_of(*unary, type));
  if (const auto* binary = op.as<ops::Binary>()) return formula_of(*binary, type);
  if (const auto* cast = op.as<ops::Cast>()) return formula_of(*cast, type);
  return "{a} ? {b} : {c}";
}

}  // namespace

size_t Expression::size() const {
  size_t total = 1;
  for (const Expression& argument : arguments) total += argument.size();
  return total;
}

bool is_elementwise(const Op& op) {
  return op.is<ops::Unary, ops::Binary, ops::Cast, ops::Select>();
}

std::string write_statements(const Expression& expression, Names& names, std::string& statements) {
  std::string value;
  if (expression.op) {
    std::array<std::string, 3> arguments;
    for (size_t i = 0; i < expression.arguments.size(); ++i) {
      arguments.at(i) = write_statements(expression.arguments[i], names, statements);
    }
    const element::Type type = expression.arguments.front().type;
    const std::string formula = formula_of(*expression.op, type);
    const auto mentions = [&](std::string_view word) {
      return formula.find(word) != std::string::npos;
    };
    const auto* unary = expression.op->as<ops::Unary>();
    const std::string alpha = mentions("alpha") ? names.number(unary->alpha) : "";
    const std::string beta = mentions("beta") ? names.number(unary->beta) : "";
    const char* wrapping = element::is_real(type)        ? "float"
                           : element::size_of(type) == 8 ? "u64"
                                                         : "u32";
    names.can_fail |= mentions("FAIL");
    value =
        fmt::format(fmt::runtime(formula), fmt::arg("a", arguments[0]), fmt::arg("b", arguments[1]),
                    fmt::arg("c", arguments[2]), fmt::arg("alpha", alpha), fmt::arg("beta", beta),
                    fmt::arg("T", value_type(expression.type)), fmt::arg("U", wrapping));
  } else {
    value = names.leaf(expression.input);
  }
  std::string name = fmt::format("e{}_", statements.size());
  statements += fmt::format("const {} {} = {}; ", value_type(expression.type), name, value);
  return name;
}

}  // namespace ferrule::gpu
