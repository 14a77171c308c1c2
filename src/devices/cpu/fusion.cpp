#include "devices/cpu/fusion.hpp"

#include <algorithm>
#include <array>

#include "base/strided_loop.hpp"
#include "base/tensor_access.hpp"
#include "devices/cpu/convolution/blocks.hpp"
#include "devices/cpu/convolution/pixels.hpp"
#include "devices/cpu/convolution/prologue.hpp"
#include "devices/cpu/convolution/winograd.hpp"
#include "devices/cpu/narrow/narrow_fusion.hpp"
#include "devices/cpu/narrow/narrow_matrix.hpp"
#include "devices/cpu/products/multiplier.hpp"
#include "devices/cpu/products/siblings.hpp"
#include "devices/cpu/quantized/quantized_fusion.hpp"
#include "devices/cpu/steps/decoding.hpp"
#include "devices/cpu/steps/rotary.hpp"
#include "ops/formula.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/rewrite.hpp"

namespace ferrule::cpu {
namespace {

using Residual = Epilogue::Residual;

// Each link has a block of scratch, and all of them should stay in the first level of cache.
constexpr size_t kMaxLinks = 12;
// A scalar is repeated for each column. Beyond the widest layers, the copies would cost more to
// read.
constexpr int64_t kMostAffineColumns = 8192;

bool is_bias_for_columns(Value term, Value product) {
  return term.constant() && term.rank() > 0 && term.rank() <= product.rank() &&
         term.shape().back() == product.shape().back() &&
         ferrule::product(term.shape()) == term.shape().back();
}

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
Value extend_epilogue(Value root, const Uses& uses) {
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

// Winograd's convolution has no groups, so a few wide ones become layers of their own.
Value split_wide_groups(Value root, const Uses& /*uses*/) {
  constexpr int64_t most_groups = 4, least_channels = 32;  // as in ResNeSt and RepVGG
  const auto* conv = root.op<Fused<ops::Conv>>();
  if (conv == nullptr || !conv->has_dense_weights || !suits_winograd(conv->main.window)) return {};
  const int64_t groups = conv->main.groups, channels = root.input(1).shape()[1].value();
  if (groups == 1 || groups > most_groups || channels < least_channels ||
      conv->epilogue.residual != Residual::none || conv->affine) {
    return {};
  }
  Fused<ops::Conv> single = *conv;
  single.main.groups = 1;
  const int64_t filters = root.input(1).shape()[0].value() / groups;
  Values parts;
  for (int64_t group = 0; group < groups; ++group) {
    Values inputs = root.node().inputs;
    inputs[0] = slice(inputs[0], 1, group * channels, (group + 1) * channels);
    for (Value& weights : std::span(inputs).subspan(1))
      weights = slice(weights, 0, group * filters, (group + 1) * filters);
    parts.push_back(root.graph().add(single, inputs));
  }
  return concat(parts, 1);
}

std::optional<Chain::Link> link_for(Value root) {
  if (root.type() != element::f32) return std::nullopt;
  if (const auto* op = root.op<ops::Unary>(); op != nullptr && has_kernel(*op)) return {{*op}};
  if (const auto* op = root.op<ops::Binary>(); op != nullptr && has_kernel(*op)) return {{*op}};
  return std::nullopt;
}

// Makes a chain of one operator and of the chains that only it reads.
Value extend_chain(Value root, const Uses& uses) {
  std::optional<Chain::Link> last = link_for(root);
  if (!last) return {};

  Values absorbed, inputs;
  size_t links = 1;
  const auto add_input = [&](Value value) {
    if (std::ranges::count(inputs, value) == 0) inputs.push_back(value);
  };
  for (const Value argument : root.node().inputs) {
    const auto* chain = argument.op<Chain>();
    // One operand of the loop is the output, and another may be the other argument.
    if (chain != nullptr && uses.is_single(argument) && may_fill(argument, root) &&
        links + chain->links.size() <= kMaxLinks &&
        inputs.size() + argument.node().inputs.size() + 2 <= StridedLoop::kMaxOperands) {
      absorbed.push_back(argument);
      links += chain->links.size();
      std::ranges::for_each(argument.node().inputs, add_input);
    } else {
      add_input(argument);
    }
  }

  Chain merged;
  const auto number_of = [&](Value v) -> size_t {
    return std::ranges::find(inputs, v) - inputs.begin();
  };
  for (const Value argument : root.node().inputs) {
    if (std::ranges::count(absorbed, argument) == 0) {
      last->arguments.push_back(number_of(argument));
      continue;
    }
    const Values& own_inputs = argument.node().inputs;
    const size_t first_result = inputs.size() + merged.links.size();
    for (Chain::Link link : argument.op<Chain>()->links) {
      for (size_t& number : link.arguments) {
        number = number < own_inputs.size() ? number_of(own_inputs[number])
                                            : first_result + number - own_inputs.size();
      }
      merged.links.push_back(std::move(link));
    }
    last->arguments.push_back(inputs.size() + merged.links.size() - 1);
  }
  merged.links.push_back(std::move(*last));
  return root.graph().add(std::move(merged), inputs);
}

}  // namespace

ValueInfo Chain::infer(Inputs inputs) const {
  Dims shape = inputs[0].shape;
  for (size_t i = 1; i < inputs.size(); ++i) shape = broadcast_shapes(shape, inputs[i].shape);
  return {element::f32, std::move(shape)};
}

std::unique_ptr<Graph> fuse(const Graph& graph) {
  // Epilogues cost nothing, so they have the first pick of the elementwise operators.
  constexpr std::array epilogues{resize_bytes,
                                 recognize_pixels,
                                 recognize_rotary,
                                 read_cache_directly,
                                 start_epilogue,
                                 absorb_affine<ops::Conv>,
                                 absorb_affine<ops::MatMul>,
                                 extend_epilogue<ops::Conv>,
                                 extend_epilogue<ops::MatMul>,
                                 extend_epilogue<NarrowMatMul>};
  constexpr std::array groups{split_wide_groups, extend_block, take_means_from_block, extend_chain,
                              preface_convolution};
  std::unique_ptr<Graph> layers = std::ranges::any_of(graph.nodes(), is_quantization)
                                      ? rewrite(fuse_quantized(graph), epilogues)
                                      : rewrite(graph, epilogues);
  return join_siblings(rewrite(std::move(layers), groups));
}

}  // namespace ferrule::cpu
