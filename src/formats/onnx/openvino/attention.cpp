#include "ops/attention.hpp"

#include <cmath>

#include "formats/onnx/openvino/operands.hpp"
#include "formats/onnx/operators/heads.hpp"

namespace ferrule::onnx::openvino {
namespace {

Values lower_matmul(NodeContext& node) {
  const auto factor = [&](size_t index, std::string_view flag) {
    return node.flag(flag) ? transpose_matrices(node.input(index)) : node.input(index);
  };
  return {multiply_arrays(factor(0, "transpose_a"), factor(1, "transpose_b"))};
}

Values lower_attention(NodeContext& node) {
  Attending attending{node.input(0), node.input(1), node.input(2)};
  Value& queries = attending.queries;
  require(queries.rank() >= 2 && attending.keys.rank() >= 2,
          "expected matrices of queries and keys, found {} and {}", queries.shape(),
          attending.keys.shape());

  const Value mask = node.optional_input(3);
  if (node.flag("causal")) {
    const auto positions = [](Value x) { return count_to(length_of(x, x.rank() - 2)); };
    attending.show_only(less_equal(positions(attending.keys), unsqueeze(positions(queries), {1})));
  } else if (mask && mask.rank() > 0) {  // a scalar only keeps the scale's place
    mask.type() == element::boolean ? attending.show_only(mask) : attending.add_bias(mask);
  }

  Value scale = node.optional_input(4);
  if (!scale) scale = 1 / sqrt(cast(length_of(queries, queries.rank() - 1), queries.type()));
  const std::optional<double> number = scalar_of(scale);
  if (!number) queries = queries * as_scalar(scale);
  attending.scale = static_cast<float>(number.value_or(1));

  attending.sinks = node.optional_input(5);
  if (attending.sinks) return {attending.output()};
  // Unlike the heads of `Attending`, these have any rank, and broadcast.
  Values inputs{queries, transpose_matrices(attending.keys), attending.values};
  if (attending.bias) inputs.push_back(attending.bias);
  if (attending.visible) inputs.push_back(attending.visible);
  return {node.graph().add(ops::Attention{.scale = *attending.scale, .zeroes_masked_queries = true},
                           inputs)};
}

constexpr Lowering kAttentionLayerTable[] = {
    {"MatMul", lower_matmul},
    {"ScaledDotProductAttention", lower_attention},
};

}  // namespace

extern constexpr Family kAttentionLayers = kAttentionLayerTable;

}  // namespace ferrule::onnx::openvino
