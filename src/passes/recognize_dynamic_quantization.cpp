// OpenVINO's converter spells out ONNX's DynamicQuantizeLinear, and makes MatMulInteger a product
// of i32 whose weights are already less their zero point.
#include <algorithm>

#include "ops/integer_products.hpp"
#include "ops/quantization.hpp"
#include "ops/views.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

Pattern converted(const Pattern& x, element::Type type) {
  return Pattern::node([type](Value value) { return value.node().op == ops::Cast{type}; }, {x});
}

/// The parts of the formula that make `x` into bytes, whose range is from its least to its
/// greatest.
struct DynamicFormula {
  using Kind = ops::Unary::Kind;

  static Pattern extreme(ops::Reduce::Kind kind, const Pattern& x) {
    const Pattern of_all = Pattern::node(
        [kind](Value value) {
          return value.node().op == ops::Reduce{kind, all_axes(value.rank())};
        },
        {x});
    return Pattern::node([](Value value) { return value.is<ops::Reshape>(); }, {of_all, Pattern()});
  }
  static Pattern as_byte(const Pattern& x) {
    return converted(apply({Kind::clip, 0, 255}, x), element::u8);
  }

  Pattern x;
  Pattern low = apply({Kind::clip, -ops::kInfinity, 0}, extreme(ops::Reduce::Kind::min, x));
  Pattern span = apply(ops::kRelu, extreme(ops::Reduce::Kind::max, x)) - low;
  // The second is the first in f16.
  Pattern scale = apply(ops::Binary::Kind::multiply, span, Pattern(1.0 / 255) | 0x1.01p-8);
  Pattern zero_point = as_byte(apply({Kind::round}, (0.0 - low) / scale));
  Pattern steps = apply({Kind::round}, apply(ops::Binary::Kind::multiply, x, 255.0) / span);
  Pattern codes = as_byte(steps + converted(zero_point, element::f32));
};

const DynamicFormula& dynamic_formula() {
  static const DynamicFormula formula;
  return formula;
}

// The codes and the zero point of constant i32 weights, or nothing if they span more than bytes do.
Values as_weight_codes(Value weights) {
  const auto is_within = [](Value x, int32_t least) {
    return std::ranges::all_of(to_vector<int32_t>(x.constant()),
                               [&](int32_t n) { return n >= least && n <= least + 255; });
  };
  if (is_within(weights, -128)) {
    const Value codes = cast(weights, element::i8);
    return {codes, scalar_like(codes, 0)};
  }
  const Value zero = scalar_like(weights, 0);
  const Value zero_points =
      zero - apply(ops::Binary::Kind::min, reduce(ops::Reduce::Kind::min, weights, {0}), zero);
  const Value codes = weights + zero_points;
  if (!is_within(codes, 0) || !is_within(zero_points, 0)) return {};
  return {cast(codes, element::u8), cast(zero_points, element::u8)};
}

}  // namespace

Value recognize_integer_product(Value root, const Uses& uses) {
  if (!root.is<ops::MatMul>() || root.type() != element::i32) return {};
  const DynamicFormula& formula = dynamic_formula();
  static const Pattern centred =
      converted(formula.codes, element::i32) - converted(formula.zero_point, element::i32);
  const auto match = centred.match(root.input(0), uses);
  if (!match || !root.input(1).constant() || root.input(1).rank() != 2) return {};
  const Values weights = as_weight_codes(root.input(1));
  if (weights.empty()) return {};
  const Values input = root.graph().add_node(ops::DynamicQuantize{}, {(*match)[formula.x]});
  return root.graph().add(ops::IntegerMatMul{}, {input[0], weights[0], input[2], weights[1]});
}

// The two scales differ only for an input of zeros, whose sums are zeros too.
Value recognize_dynamic_scale(Value root, const Uses& uses) {
  if (root.node().op != ops::Binary{ops::Binary::Kind::multiply}) return {};
  const Value sums = root.input(0);
  if (!sums.is<ops::Cast>() || !sums.input(0).is<ops::IntegerMatMul>()) return {};
  const Value codes = sums.input(0).input(0);
  if (!codes.is<ops::DynamicQuantize>() || sums.input(0).input(2) != codes.node().output(2))
    return {};
  const DynamicFormula& formula = dynamic_formula();
  static const Pattern of_weights,
      scales = apply(ops::Binary::Kind::multiply, formula.scale, of_weights);
  const auto match = scales.match(root.input(1), uses);
  if (!match || (*match)[formula.x] != codes.input(0)) return {};
  return sums * (codes.node().output(1) * (*match)[of_weights]);
}

}  // namespace ferrule::rules
