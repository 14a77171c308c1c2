#include <cmath>

#include "ops/attention.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

// Takes constant factors off `value` and into `scale`.
Value unscaled(Value value, const Uses& uses, double& scale) {
  const Product product(value, uses);
  if (product.factors.size() != 1 || product.factors.front().rank() != value.rank()) return value;
  scale *= product.coefficient;
  return product.factors.front();
}

Pattern matmul(const Pattern& a, const Pattern& b) {
  return Pattern::node([](Value value) { return value.op<ops::MatMul>() != nullptr; }, {a, b});
}

Pattern softmax(const Pattern& x) {
  return Pattern::node([](Value v) { return v.node().op == ops::Softmax{v.rank() - 1}; }, {x});
}

Pattern select(const Pattern& condition, const Pattern& if_true, const Pattern& if_false) {
  return Pattern::node([](Value value) { return value.op<ops::Select>() != nullptr; },
                       {condition, if_true, if_false});
}

}  // namespace

Value recognize_attention(Value root, const Uses& uses) {
  static const Pattern logits, values, weights = softmax(logits);
  static const Pattern is_number = apply(ops::Binary::Kind::equal, weights, weights);
  static const Pattern is_nan = apply(ops::Binary::Kind::equal, is_number, 0.0);
  static const Pattern cleaned = select(is_nan, 0.0, weights);
  static const Pattern attention = matmul(weights | cleaned, values);
  const auto found = attention.match(root, uses);
  if (!found || !uses.is_single(root.input(0))) return {};
  const Match& match = *found;

  const auto fuse = [&](Value scaled_scores, Value mask) -> Value {
    double scale = 1;
    const Value scores = unscaled(scaled_scores, uses, scale);
    if (scores.op<ops::MatMul>() == nullptr || !uses.is_single(scores)) return {};
    Values inputs{unscaled(scores.input(0), uses, scale), unscaled(scores.input(1), uses, scale),
                  match[values]};
    if (mask) inputs.push_back(mask);
    if (!std::isnormal(static_cast<float>(scale))) return {};
    return root.graph().add(ops::Attention{static_cast<float>(scale), bool(match[cleaned])},
                            inputs);
  };
  const Value sum = match[logits];
  if (sum.node().op != ops::Binary{ops::Binary::Kind::add}) return fuse(sum, {});
  const Value fused = fuse(sum.input(0), sum.input(1));
  return fused ? fused : fuse(sum.input(1), sum.input(0));
}

}  // namespace ferrule::rules
