#include "ops/normalization.hpp"
#include "ops/spread.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

Pattern mean(const Pattern& x) {
  const auto is_mean_of_last_axis = [](Value value) {
    return value.node().op == ops::Reduce{ops::Reduce::Kind::mean, {value.rank() - 1}};
  };
  return Pattern::node(is_mean_of_last_axis, {x});
}

Pattern reduced(ops::Reduce::Kind kind, const Pattern& x) {
  const auto is_of_kind = [kind](Value value) {
    return value.op<ops::Reduce>() != nullptr && value.op<ops::Reduce>()->kind == kind;
  };
  return Pattern::node(is_of_kind, {x});
}

Pattern times(const Pattern& a, const Pattern& b) {
  return apply(ops::Binary::Kind::multiply, a, b);
}

// True for a constant with one element for each of a row's.
bool is_per_column(Value term, Value rows) {
  return term.constant() && term.rank() > 0 && term.shape().back() == rows.shape().back() &&
         product(term.shape()) == rows.shape().back();
}

}  // namespace

Value recognize_normalization(Value root, const Uses& uses) {
  static const Pattern x, epsilon = Pattern::scalar(), gain, shift;
  static const Pattern root_mean_square =
      apply({ops::Unary::Kind::sqrt}, mean(times(x, x)) + epsilon);
  static const Pattern rms_norm = x / root_mean_square | times(x, 1.0 / root_mean_square);
  // TensorFlow multiplies the centring out; `x` is the centred data here too.
  static const Pattern data, average = mean(data);
  static const Pattern factor = times(1.0 / root_mean_square, gain);
  static const Pattern multiplied_out = times(factor, data) + (shift - times(factor, average));
  static const Pattern normalization = rms_norm | multiplied_out;
  static const Pattern centring = data - mean(data);

  const auto found = normalization.match(root, uses);
  if (!found || !element::is_real(root.type())) return {};
  const Match& match = *found;
  const auto centred = centring.match(match[x], uses);
  const Value input = centred ? (*centred)[data] : match[x];
  if (match[multiplied_out] && (!centred || input != match[data])) return {};

  const auto added = static_cast<float>(scalar_of(match[epsilon]).value());
  const Value result = root.graph().add(ops::LayerNorm{added, centred.has_value()}, {input});
  return match[multiplied_out] ? result * match[gain] + match[shift] : result;
}

Value recognize_log_sum_exp(Value root, const Uses& uses) {
  static const Pattern x, peak = reduced(ops::Reduce::Kind::max, x);
  static const Pattern total =
      reduced(ops::Reduce::Kind::sum, apply({ops::Unary::Kind::exp}, x - peak));
  static const Pattern formula = apply({ops::Unary::Kind::log}, total);
  const auto found = formula.match(root, uses);
  if (!found) return {};
  const Match& match = *found;
  const Axes& axes = match[total].op<ops::Reduce>()->axes;
  if (axes != match[peak].op<ops::Reduce>()->axes) return {};
  return spread(ops::Spread::Kind::log_sum_exp, match[x], axes, match[peak]);
}

Value fold_normalization_affine(Value root, const Uses& uses) {
  static const Pattern norm(
      [](Value value, Match&) { return value.op<ops::LayerNorm>() != nullptr; });
  static const Pattern term;
  static const Pattern scaled = times(norm, term);
  static const Pattern affine = scaled | (norm + term);
  const auto found = affine.match(root, uses);
  if (!found) return {};
  const Match& match = *found;
  Values inputs = match[norm].node().inputs;
  if (inputs.size() != (match[scaled] ? 1 : 2)) return {};
  if (!uses.is_single(match[norm]) || !is_per_column(match[term], match[norm])) return {};
  inputs.push_back(reshape(match[term], Shape{-1}));
  return root.graph().add(match[norm].node().op, inputs);
}

}  // namespace ferrule::rules
