#include <array>
#include <cmath>
#include <numbers>

#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {

Value recognize_activation(Value root, const Uses& uses) {
  if (!root.is<ops::Binary>()) return {};
  using Kind = ops::Unary::Kind;
  static const Pattern x;
  static const auto formulas = [] {
    const auto erf = [](const Pattern& y) { return apply({Kind::erf}, y); };
    const auto tanh = [](const Pattern& y) { return apply({Kind::tanh}, y); };
    const double root_2_by_pi = std::sqrt(2 / std::numbers::pi);
    const Pattern cubic =
        root_2_by_pi * (x + 0.044715 * x * x * x) | root_2_by_pi * x * (1.0 + 0.044715 * x * x);
    return std::to_array<std::pair<Kind, Pattern>>({
        {Kind::gelu, 0.5 * x * (1.0 + erf(x * std::sqrt(0.5)))},
        {Kind::gelu_tanh, 0.5 * x * (1.0 + tanh(cubic))},
        {Kind::silu, x * apply({Kind::sigmoid}, x)},
        {Kind::hard_swish, x * apply({Kind::hard_sigmoid, 1.0F / 6, 0.5F}, x)},
        {Kind::hard_swish, x * apply({Kind::clip, 0, 6}, x + 3.0) * (1.0 / 6)},
    });
  }();
  for (const auto& [kind, formula] : formulas) {
    if (const auto match = formula.match(root, uses)) return apply(kind, (*match)[x]);
  }
  return {};
}

}  // namespace ferrule::rules
