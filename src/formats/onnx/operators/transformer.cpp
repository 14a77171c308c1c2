// The parts of a transformer around its attention.
#include "formats/onnx/operators/delegation.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/heads.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/cache_update.hpp"
#include "ops/expected_tensor.hpp"
#include "ops/grouped_matmul.hpp"

namespace ferrule::onnx {
namespace {

// Rotates input 0. `head_count` is needed if it is not in heads already.
Value rotate_input(NodeContext& node, Value head_count, Value cos, Value sin) {
  const Value x = node.input(0);
  const Value heads = x.rank() == 4 ? x : swap_heads(unpack_heads(x, head_count));
  const int64_t declared = node.integer("rotary_embedding_dim", 0);
  const Dim turned = declared == 0 ? heads.shape()[3] : declared;
  require(cos.rank() == 3 && may_equal(cos.shape()[2] * 2, turned),
          "{} features are to be rotated, but the angles are {}", turned, cos.shape());
  const Value y = rotate(heads, cos, sin, node.flag("interleaved"));
  return x.rank() == 4 ? y : join_heads(y);
}

Values lower_rotary_embedding(NodeContext& node) {
  const Value positions = node.optional_input(3);
  const auto angles = [&](size_t index) {
    return positions ? look_up(node.input(index), positions) : node.input(index);
  };
  node.ignore({"num_heads"});
  const int64_t heads = node.input(0).rank() == 4 ? 1 : node.count("num_heads");
  return {rotate_input(node, integers(node.graph(), {heads}), angles(1), angles(2))};
}

Values lower_contrib_rotary_embedding(NodeContext& node) {
  node.require_default("is_packed_batching", 0);
  require(node.real("scale", 1) == 1, "a scale other than 1 is not supported");
  const Value x = node.input(0);
  require(x.rank() == 3 || x.rank() == 4, "expected three or four axes, found {}", x.shape());
  Value positions = cast(node.input(1), element::i64);
  if (positions.rank() < 2) {
    positions = positions_from(reshape(positions, Shape{1}), length_of(x, x.rank() - 2));
  }
  const Value cos = look_up(node.input(2), positions), sin = look_up(node.input(3), positions);
  const int64_t declared = node.integer("num_heads", 0);
  const Value heads = declared > 0 ? integers(node.graph(), {declared})
                                   : length_of(x, x.rank() - 1) / (length_of(cos, 2) * 2);
  return {rotate_input(node, heads, cos, sin)};
}

Values lower_tensor_scatter(NodeContext& node) {
  using Mode = ops::CacheUpdate::Mode;
  const Value cache = node.input(0);
  const ops::CacheUpdate op{
      node.choice<Mode>("mode", {{"linear", Mode::overwrite}, {"circular", Mode::wrap}}),
      node.axis(cache, -2)};
  Value starts = node.optional_input(2);
  if (!starts) starts = expand(integers(node.graph(), {0}), length_of(cache, 0));
  return {node.graph().add(op, {cache, node.input(1), starts, length_of(cache, op.axis)})};
}

// The activation takes its attributes from the same node.
Value gated_by(std::string_view activation, NodeContext& node) {
  const Value gate = node.input(0), linear = node.input(1);
  ops::require_tensor(linear.info(), gate.type(), gate.shape(), "the gated input");
  return lower_as(activation, node) * reshape(linear, shape_of(gate));
}

Values lower_geglu(NodeContext& node) { return {gated_by("Gelu", node)}; }
Values lower_swiglu(NodeContext& node) { return {gated_by("Swish", node)}; }

Values lower_grouped_matmul(NodeContext& node) {
  const Value weights = node.flag("transB") ? transpose(node.input(1), {0, 2, 1}) : node.input(1);
  const Value choices = cast(node.input(2), element::i64), bias = node.optional_input(3);
  const Value y = node.graph().add(ops::GroupedMatMul{}, {node.input(0), weights, choices});
  if (!bias) return {y};
  ops::require_tensor(bias.info(), y.type(), {weights.shape()[0], weights.shape()[2]}, "the bias");
  return {y + look_up(bias, choices)};
}

constexpr Lowering kTransformerTable[] = {
    {"GeGLU", lower_geglu},
    {"GroupedMatMul", lower_grouped_matmul},
    {"RotaryEmbedding", lower_rotary_embedding},
    {"SwiGLU", lower_swiglu},
    {"TensorScatter", lower_tensor_scatter, Halves::kept},
    {"com.microsoft.RotaryEmbedding", lower_contrib_rotary_embedding},
};

}  // namespace

extern constexpr Family kTransformerOperators = kTransformerTable;

}  // namespace ferrule::onnx
