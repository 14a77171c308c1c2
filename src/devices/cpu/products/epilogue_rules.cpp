#include "devices/cpu/products/epilogue_rules.hpp"

#include <algorithm>
#include <array>

#include "base/tensor_access.hpp"
#include "devices/cpu/fusion.hpp"
#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/narrow/narrow_matrix.hpp"
#include "devices/cpu/products/multiplier.hpp"
#include "ops/formula.hpp"

namespace ferrule::cpu {
namespace {

using Residual = Epilogue::Residual;

// A scalar is repeated for each column. Beyond the widest layers, the copies would cost more to
// read.
constexpr int64_t kMostAffineColumns = 8192;

bool is_bias_for_columns(Value term, Value product) {
  return term.constant() && term.rank() > 0 && term.rank() <= product.rank() &&
         term.shape().back() == product.shape().back() &&
         ferrule::product(term.shape()) == term.shape().back();
}

// `root` is an activation of `product`, or its sum or product with `term`.
template <class Main>
Value absorb(Value root, Value product, Value term, const Uses& uses) {
  if (!product.is<Fused<Main>>() || !uses.is_single(product)) return {};
  Fused<Main> fused = *product.op<Fused<Main>>();
  Epilogue& epilogue = fused.epilogue;
  Values inputs = product.node().inputs;
  const bool gates = root.node().op == ops::Binary{ops::Binary::Kind::multiply};
  if (!term) {
    if (epilogue.activation || fused.affine || epilogue.residual == Residual::gate) return {};
    epilogue.activation = *root.op<ops::Unary>();
  } else if (!std::same_as<Main, ops::Conv> && epilogue == Epilogue() && !gates &&
             is_bias_for_columns(term, product)) {
    epilogue.has_bias = true;
    inputs.push_back(reshape(term, Shape{-1}));
  } else if (epilogue.residual == Residual::none && may_fill(term, root) &&
             may_fill(product, root)) {
    epilogue.residual = gates                                 ? Residual::gate
                        : epilogue.activation || fused.affine ? Residual::after_activation
                                                              : Residual::before_activation;
    inputs.push_back(term);
  } else {
    return {};
  }
  root.graph().set_origin(product.node().origin);
  return root.graph().add(fused, inputs);
}

// `root` multiplies a product by a constant for each column, or adds one. So does a batch
// normalisation after an activation, or a layer scale.
template <class Main>
Value absorb_affine(Value root, const Uses& uses) {
  const bool multiplies = root.node().op == ops::Binary{ops::Binary::Kind::multiply};
  if (!multiplies && root.node().op != ops::Binary{ops::Binary::Kind::add}) return {};
  const size_t side = root.input(0).constant() ? 1 : 0;
  const Value product = root.input(side), constant = root.input(1 - side);
  if (!product.is<Fused<Main>>() || !uses.is_single(product) || product.rank() < 2) return {};
  Fused<Main> fused = *product.op<Fused<Main>>();
  if (!multiplies && fused.epilogue == Epilogue()) return {};  // that is a bias
  const int64_t axis = std::same_as<Main, ops::Conv> ? 1 : product.rank() - 1;
  const Dim& columns =
      std::same_as<Main, ops::Conv> ? product.input(1).shape()[0] : product.shape()[axis];
  if (!columns.is_constant() || columns != product.shape()[axis] ||
      fused.epilogue.residual > Residual::before_activation ||
      !varies_only_along(axis, constant, product)) {
    return {};
  }
  // The factors, and the terms if there are any yet.
  const int64_t count = columns.value();
  std::vector<float> affine =
      fused.affine ? *fused.affine : std::vector(multiplies ? 0 : count, 1.0F);
  if (count == 0 || count > kMostAffineColumns || std::ssize(affine) != (multiplies ? 0 : count))
    return {};
  const std::vector<float> given = to_vector<float>(constant.constant());
  for (int64_t column = 0; column < count; ++column) affine.push_back(given[column % given.size()]);
  fused.affine = std::make_shared<const std::vector<float>>(std::move(affine));
  fused.epilogue.factors = fused.affine->data();
  fused.epilogue.terms = multiplies ? nullptr : fused.affine->data() + count;
  root.graph().set_origin(product.node().origin);
  return root.graph().add(fused, product.node().inputs);
}

template <class Main>
Value absorb_activation_or_residual(Value root, const Uses& uses) {
  if (const auto* unary = root.op<ops::Unary>(); unary != nullptr && has_kernel(*unary)) {
    return absorb<Main>(root, root.input(0), {}, uses);
  }
  // A gated feed-forward block multiplies the results of two products.
  const auto is_product = [](Value value) { return value.is<Fused<ops::MatMul>>(); };
  const bool gates = root.node().op == ops::Binary{ops::Binary::Kind::multiply} &&
                     std::ranges::all_of(root.node().inputs, is_product);
  if (!gates && root.node().op != ops::Binary{ops::Binary::Kind::add}) return {};
  // The later product, so that neither has to wait for the other.
  const auto [earlier, later] = std::ranges::minmax({root.input(0), root.input(1)}, {}, &Value::id);
  const Value fused = absorb<Main>(root, later, earlier, uses);
  return fused ? fused : absorb<Main>(root, earlier, later, uses);
}

}  // namespace

Value start_epilogue(Value root, const Uses& /*uses*/) {
  if (root.type() != element::f32) return {};
  const Values& inputs = root.node().inputs;
  if (root.is<ops::MatMul>()) {
    return root.graph().add(
        Fused<ops::MatMul>{{}, {}, are_dense(inputs[1].constant()), NarrowMatrix::of(inputs[1])},
        inputs);
  }
  if (const auto* op = root.op<NarrowMatMul>())
    return root.graph().add(Fused<NarrowMatMul>{*op}, inputs);
  const auto* conv = root.op<ops::Conv>();
  if (conv == nullptr || conv->window.axes.size() > 3) return {};
  const Epilogue epilogue{.has_bias = inputs.size() > 2};
  return root.graph().add(Fused<ops::Conv>{*conv, epilogue, are_dense(inputs[1].constant())},
                          inputs);
}

Value extend_epilogue(Value root, const Uses& uses) {
  constexpr std::array<Rule, 5> rules{absorb_affine<ops::Conv>, absorb_affine<ops::MatMul>,
                                      absorb_activation_or_residual<ops::Conv>,
                                      absorb_activation_or_residual<ops::MatMul>,
                                      absorb_activation_or_residual<NarrowMatMul>};
  for (const Rule rule : rules) {
    if (const Value fused = rule(root, uses)) return fused;
  }
  return {};
}

}  // namespace ferrule::cpu
