#include <algorithm>
#include <numeric>

#include "ops/normalization.hpp"
#include "ops/spread.hpp"
#include "ops/views.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

Pattern reduced(ops::Reduce::Kind kind, const Pattern& x) {
  const auto is_of_kind = [kind](Value value) {
    return value.is<ops::Reduce>() && value.op<ops::Reduce>()->kind == kind;
  };
  return Pattern::node(is_of_kind, {x});
}

Pattern mean(const Pattern& x) { return reduced(ops::Reduce::Kind::mean, x); }

Pattern times(const Pattern& a, const Pattern& b) {
  return apply(ops::Binary::Kind::multiply, a, b);
}

// True for a constant with one element for each position along that axis of `rows`.
bool is_along_axis(Value term, Value rows, int64_t axis) {
  const int64_t own_axis = axis - (rows.rank() - term.rank());
  return term.constant() && own_axis >= 0 && term.rank() <= rows.rank() &&
         term.shape()[own_axis] == rows.shape()[axis] &&
         product(term.shape()) == rows.shape()[axis];
}

// Models that keep channels first normalise another axis than the last, and so does what ONNX
// Runtime leaves of a LayerNorm between two transposes.
Value normalize_along(int64_t axis, ops::LayerNorm op, Value x) {
  if (axis == x.rank() - 1) return x.graph().add(op, {x});
  Axes there(x.rank());
  std::iota(there.begin(), there.end(), 0);
  Axes back = there;
  std::rotate(there.begin() + axis, there.begin() + axis + 1, there.end());
  std::rotate(back.begin() + axis, back.end() - 1, back.end());
  return transpose(x.graph().add(op, {transpose(x, there)}), back);
}

}  // namespace

Value recognize_normalization(Value root, const Uses& uses) {
  if (!root.is<ops::Binary>()) return {};
  static const Pattern x, epsilon = Pattern::scalar(), gain, shift;
  static const Pattern mean_square = mean(times(x, x));
  static const Pattern root_mean_square = apply({ops::Unary::Kind::sqrt}, mean_square + epsilon);
  static const Pattern rms_norm = x / root_mean_square | times(x, 1.0 / root_mean_square);
  // TensorFlow multiplies the centring out; `x` is the centred data here too.
  static const Pattern data, average = mean(data);
  static const Pattern factor = times(1.0 / root_mean_square, gain);
  static const Pattern multiplied_out = times(factor, data) + (shift - times(factor, average));
  static const Pattern normalization = rms_norm | multiplied_out;
  static const Pattern centring = data - average;

  const auto found = normalization.match(root, uses);
  if (!found || !element::is_real(root.type())) return {};
  const Match& match = *found;
  const Op& averaging = match[mean_square].node().op;
  const Axes& axes = averaging.as<ops::Reduce>()->axes;
  if (axes.size() != 1) return {};
  auto centred = centring.match(match[x], uses);
  if (centred && (*centred)[average].node().op != averaging) centred.reset();
  const Value input = centred ? (*centred)[data] : match[x];
  if (match[multiplied_out] &&
      (!centred || input != match[data] || match[average].node().op != averaging))
    return {};

  const auto added = static_cast<float>(scalar_of(match[epsilon]).value());
  const Value result = normalize_along(axes.front(), {added, centred.has_value()}, input);
  return match[multiplied_out] ? result * match[gain] + match[shift] : result;
}

Value recognize_log_sum_exp(Value root, const Uses& uses) {
  if (root.node().op != ops::Unary{ops::Unary::Kind::log}) return {};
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
  if (!root.is<ops::Binary>()) return {};
  static const Pattern norm([](Value value, Match&) { return value.is<ops::LayerNorm>(); });
  static const Pattern turned =
      Pattern::node([](Value value) { return value.is<ops::Transpose>(); }, {norm});
  static const Pattern rows = norm | turned, term;
  static const Pattern scaled = times(rows, term);
  static const Pattern affine = scaled | (rows + term);
  const auto found = affine.match(root, uses);
  if (!found) return {};
  const Match& match = *found;
  Values inputs = match[norm].node().inputs;
  if (inputs.size() != (match[scaled] ? 1 : 2)) return {};
  if (!uses.is_single(match[norm]) || !uses.is_single(match[rows])) return {};
  const Axes turn = match[turned] ? match[turned].op<ops::Transpose>()->permutation : Axes();
  const int64_t last = match[norm].rank() - 1;
  const int64_t axis = match[turned] ? std::ranges::find(turn, last) - turn.begin() : last;
  if (!is_along_axis(match[term], match[rows], axis)) return {};
  inputs.push_back(reshape(match[term], Shape{-1}));
  const Value result = root.graph().add(match[norm].node().op, inputs);
  return match[turned] ? transpose(result, turn) : result;
}

}  // namespace ferrule::rules
