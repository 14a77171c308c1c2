// What ONNX Runtime's optimisers make of several standard operators. Here they come apart again.
#include <algorithm>

#include "formats/onnx/operators/delegation.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/heads.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/normalization.hpp"

namespace ferrule::onnx {
namespace {

using Attributes = decltype(OnnxNode::attributes);

// Unlike a `Delegate`, it lets the activation pass over parameters that it has no use for.
Value apply_standard(const std::string& type, Value x, Attributes parameters) {
  constexpr int64_t opset = 10;  // the last in which Clip's bounds were attributes
  const OnnxNode node{type, {"x"}, {"y"}, std::move(parameters)};
  NodeContext context(node, {x}, opset, x.graph());
  return lower_as(type, context);
}

Value activate(const std::string& name, Value x, Attributes parameters) {
  const auto parameter = [&](const char* key) {
    require(parameters.contains(key), "the activation {} needs {}", name, key);
    return std::get<float>(parameters.at(key));
  };
  if (name == "ScaledTanh" || name == "ParametricSoftplus") {
    const UnaryKind kind = name == "ScaledTanh" ? UnaryKind::tanh : UnaryKind::softplus;
    return apply(kind, x * parameter("beta")) * parameter("alpha");
  }
  constexpr std::array<std::string_view, 12> standard{
      "Clip", "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  require(std::ranges::count(standard, name) > 0, "the activation '{}' is not supported", name);
  return apply_standard(name, x, std::move(parameters));
}

Values lower_fused_conv(NodeContext& node) {
  Value y = lower_as("Conv", node);
  if (const Value residual = node.optional_input(3)) y = y + residual;
  const auto name = node.find<std::string>("activation");
  const auto numbers = node.list<Reals>("activation_params");
  const auto keys = name == "Clip" ? std::array{"min", "max"} : std::array{"alpha", "beta"};
  require(numbers.size() <= keys.size(), "an activation cannot have {} parameters", numbers.size());
  Attributes parameters;
  for (size_t i = 0; i < numbers.size(); ++i) parameters[keys[i]] = numbers[i];
  return {name ? activate(*name, y, std::move(parameters)) : y};
}

Values lower_fused_gemm(NodeContext& node) {
  const Value y = lower_as("Gemm", node);
  Attributes parameters;
  for (const std::string key : {"alpha", "beta", "gamma"}) {
    if (const auto number = node.find<float>("activation_" + key)) parameters[key] = *number;
  }
  const auto name = node.find<std::string>("activation");
  return {name ? activate(*name, y, std::move(parameters)) : y};
}

Values lower_fused_matmul(NodeContext& node) {
  const auto operand = [&](size_t index, std::string_view matrix_flag,
                           std::string_view batch_flag) {
    const Value x = node.input(index);
    const bool swaps = node.flag(matrix_flag), has_rows_first = node.flag(batch_flag);
    if (x.rank() < 2) return x;
    Axes order = all_axes(x.rank());
    if (has_rows_first) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swaps) std::swap(order.back(), order[order.size() - 2]);
    return transpose(x, order);
  };
  const Value product =
      multiply_arrays(operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB"));
  return {scaled(product, node.real("alpha", 1))};
}

Value with_bias(Value x, Value bias) { return bias ? x + widened(bias) : x; }

Values lower_exact_gelu(NodeContext& node) { return {apply(UnaryKind::gelu, node.input(0))}; }

Values lower_bias_gelu(NodeContext& node) {
  return {apply(UnaryKind::gelu, node.input(0) + node.input(1))};
}

Values lower_fast_gelu(NodeContext& node) {
  return {apply(UnaryKind::gelu_tanh, with_bias(node.input(0), node.optional_input(1)))};
}

Values lower_quick_gelu(NodeContext& node) {
  return {swish(node.input(0), node.real("alpha", 1.702F))};
}

Value inverse_root_mean_square(Value x, const Axes& axes, float epsilon) {
  return cast(1 / sqrt(reduce(ReduceKind::mean, x * x, axes) + epsilon), element::f32);
}

Values lower_simplified_layer_normalization(NodeContext& node) {
  const Value x = node.input(0), y = lower_as("RMSNormalization", node);
  if (!node.wants_output(1)) return {y};
  return {y, inverse_root_mean_square(x, axes_between(node.axis(x, -1), x.rank()),
                                      node.real("epsilon", 1e-5F))};
}

ops::LayerNorm norm_of(NodeContext& node, bool subtracts_mean) {
  return {node.real("epsilon", 1e-12F), subtracts_mean};
}

Value normalize_rows(const ops::LayerNorm& op, Value x, Value scale, Value bias) {
  Values inputs{x, widened(scale)};
  if (bias) inputs.push_back(widened(bias));
  return x.graph().add(op, inputs);
}

template <bool kSubtractsMean>
Values lower_skip_normalization(NodeContext& node) {
  const Value x = node.input(0), bias = node.optional_input(kSubtractsMean ? 4 : 3);
  // In this order, a product that makes `x` takes both sums into its epilogue.
  const Value sum = with_bias(widened(x), bias) + widened(node.input(1));
  const ops::LayerNorm op = norm_of(node, kSubtractsMean);
  const Value y =
      normalize_rows(op, sum, node.input(2), kSubtractsMean ? node.optional_input(3) : Value());
  Values results{cast(y, x.type()), {}, {}, cast(sum, x.type())};
  if (node.wants_output(1) || node.wants_output(2)) {
    const Axes last{sum.rank() - 1};
    const Value mean = reduce(ReduceKind::mean, sum, last);
    const Value centre = kSubtractsMean ? mean : expand(scalar_like(sum, 0), shape_of(mean));
    results[1] = cast(centre, element::f32);
    results[2] = inverse_root_mean_square(sum - centre, last, op.epsilon);
  }
  return results;
}

Values lower_embed_layer_normalization(NodeContext& node) {
  node.ignore({"mask_index_type"});
  const Value words = node.input(0), segments = node.optional_input(1);
  const Value mask = node.optional_input(7), positions = node.optional_input(8);
  require(words.rank() == 2, "expected words as [batch, sequence], found {}", words.shape());
  const auto embed = [&](size_t table, Value ids) {
    return widened(look_up(node.input(table), ids));
  };
  Value sum = embed(2, words) + embed(3, positions ? positions : count_to(length_of(words, 1)));
  if (segments || node.optional_input(4)) sum = sum + embed(4, node.input(1));

  const Value y = normalize_rows(norm_of(node, true), sum, node.input(5), node.input(6));
  const Value lengths =
      mask ? squeeze(reduce(ReduceKind::sum, cast(equal(mask, scalar_like(mask, 1)), element::i32),
                            {1}),
                     {1})
           : expand(scalar_like(words, 0), length_of(words, 0));
  const element::Type type = node.input(2).type();
  return {cast(y, type), cast(lengths, element::i32), cast(sum, type)};
}

constexpr Lowering kContribFusionTable[] = {
    {"SimplifiedLayerNormalization", lower_simplified_layer_normalization},
    {"com.microsoft.BiasGelu", lower_bias_gelu},
    {"com.microsoft.EmbedLayerNormalization", lower_embed_layer_normalization, Halves::kept},
    {"com.microsoft.FastGelu", lower_fast_gelu},
    {"com.microsoft.FusedConv", lower_fused_conv},
    {"com.microsoft.FusedGemm", lower_fused_gemm},
    {"com.microsoft.FusedMatMul", lower_fused_matmul},
    {"com.microsoft.Gelu", lower_exact_gelu},
    {"com.microsoft.QuickGelu", lower_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", lower_skip_normalization<true>, Halves::kept},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_normalization<false>,
     Halves::kept},
};

}  // namespace

extern constexpr Family kContribFusionOperators = kContribFusionTable;

}  // namespace ferrule::onnx
