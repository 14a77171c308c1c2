#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/attention.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "ops/views.hpp"
#include "passes/pattern.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

// More than models add to their scores; it bounds the search.
constexpr size_t kMostTerms = 4;

// Takes constant factors off `value` and into `scale`, even from before it was split into heads.
Value unscaled(Value value, const Uses& uses, double& scale) {
  if (value.is<ops::Reshape, ops::Transpose>()) {
    Values inputs = value.node().inputs;
    if (!uses.is_single(value) || !uses.is_single(inputs[0])) return value;
    inputs[0] = unscaled(inputs[0], uses, scale);
    return inputs[0] == value.input(0) ? value : value.graph().add(value.node().op, inputs);
  }
  const Product product(value, uses);
  if (product.factors.size() != 1 || product.factors.front().rank() != value.rank()) return value;
  scale *= product.coefficient;
  return product.factors.front();
}

Pattern matmul(const Pattern& a, const Pattern& b) {
  return Pattern::node([](Value value) { return value.is<ops::MatMul>(); }, {a, b});
}

Pattern softmax(const Pattern& x) {
  return Pattern::node([](Value v) { return v.node().op == ops::Softmax{v.rank() - 1}; }, {x});
}

Pattern select(const Pattern& condition, const Pattern& if_true, const Pattern& if_false) {
  return Pattern::node([](Value value) { return value.is<ops::Select>(); },
                       {condition, if_true, if_false});
}

/// Scores on their way to the softmax, as far as they have been taken apart.
struct Logits {
  Value rest;
  ops::Attention op;
  Values terms;
  Value condition;
  bool condition_hides = false;
};

// A single number that adds no axes to the scores.
std::optional<float> filler_in(Value value, Value scores) {
  if (value.rank() > scores.rank()) return std::nullopt;
  const std::optional<double> number = scalar_of(value);
  if (!number || static_cast<float>(*number) != *number) return std::nullopt;
  return static_cast<float>(*number);
}

Value fuse_product(Logits logits, Value values, const Uses& uses) {
  double scale = 1;
  const Value scores = unscaled(logits.rest, uses, scale);
  if (!scores.is<ops::MatMul>() || !uses.is_single(scores)) return {};
  Values inputs{unscaled(scores.input(0), uses, scale), unscaled(scores.input(1), uses, scale),
                values};
  logits.op.scale = static_cast<float>(scale);
  if (!std::isnormal(logits.op.scale)) return {};
  if (const Values& terms = logits.terms; !terms.empty()) {
    inputs.push_back(std::accumulate(terms.rbegin() + 1, terms.rend(), terms.back()));
  }
  if (const Value condition = logits.condition) {
    inputs.push_back(logits.condition_hides
                         ? apply(ops::Binary::Kind::equal, condition, scalar_like(condition, 0))
                         : condition);
  }
  return values.graph().add(logits.op, inputs);
}

Value fuse(const Logits& logits, Value values, const Uses& uses);

// A mask is often added with the batch and the heads on axes of their own, which the products have
// merged, or with the windows of an image apart. Then the mask can be reshaped in the scores'
// place.
Value fuse_reshaped_sum(Logits logits, Value values, const Uses& uses) {
  const Value merged = logits.rest, sum = merged.input(0);
  if (sum.node().op != ops::Binary{ops::Binary::Kind::add} || !uses.is_single(sum)) return {};
  for (const size_t side : {0, 1}) {
    const Value split = sum.input(side);
    if (!split.is<ops::Reshape>() || !uses.is_single(split) ||
        split.input(0).shape() != merged.shape() ||
        !std::ranges::all_of(sum.shape(), &Dim::is_determined)) {
      continue;
    }
    const Value term = expand(sum.input(1 - side), dim_values(sum.graph(), sum.shape()));
    logits.rest = split.input(0) + sum.graph().add(merged.node().op, {term, merged.input(1)});
    return fuse(logits, values, uses);
  }
  return {};
}

// Takes off sums and one selection, before or after them, until it comes to the product.
Value fuse(const Logits& logits, Value values, const Uses& uses) {
  const Value top = logits.rest;
  if (top.is<ops::Reshape>() && uses.is_single(top)) {
    if (const Value fused = fuse_reshaped_sum(logits, values, uses)) return fused;
  }
  // A bias for relative positions and a mask for padding make one mask, unless a selection is
  // between.
  const bool may_add =
      logits.terms.empty() ||
      (logits.terms.size() < kMostTerms && logits.op.adds_mask_first == bool(logits.condition));
  const bool adds = may_add && top.node().op == ops::Binary{ops::Binary::Kind::add};
  const bool selects = !logits.condition && top.is<ops::Select>();
  if (!adds && !selects) return fuse_product(logits, values, uses);
  if ((!logits.terms.empty() || logits.condition) && !uses.is_single(top)) return {};

  for (const size_t side : {0, 1}) {
    Logits inner = logits;
    if (adds) {
      inner.rest = top.input(side);
      inner.terms.push_back(top.input(1 - side));
      inner.op.adds_mask_first = bool(logits.condition);
    } else {
      inner.rest = top.input(1 + side);
      const std::optional<float> filler = filler_in(top.input(2 - side), inner.rest);
      if (!filler) continue;
      inner.op.filler = *filler;
      inner.condition = top.input(0);
      inner.condition_hides = side == 1;
    }
    if (const Value fused = fuse(inner, values, uses)) return fused;
  }
  return {};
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
  return fuse({match[logits], {.zeroes_nan_weights = bool(match[cleaned])}}, match[values], uses);
}

// A model that has attention as one operator may still scale its queries and keys beforehand.
Value fold_attention_scale(Value root, const Uses& uses) {
  if (!root.is<ops::Attention>()) return {};
  ops::Attention op = *root.op<ops::Attention>();
  Values inputs = root.node().inputs;
  double scale = op.scale;
  for (Value& input : std::span(inputs).first(2)) {
    if (uses.is_single(input)) input = unscaled(input, uses, scale);
  }
  op.scale = static_cast<float>(scale);
  const bool is_better = inputs != root.node().inputs && std::isnormal(op.scale);
  return is_better ? root.graph().add(op, inputs) : Value();
}

}  // namespace ferrule::rules
