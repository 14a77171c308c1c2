#include "passes/expand_quantization.hpp"

#include <array>

#include "graph/encoded_weights.hpp"
#include "ops/code_formulas.hpp"
#include "ops/integer_products.hpp"
#include "ops/quantization.hpp"
#include "ops/views.hpp"
#include "passes/rules.hpp"

namespace ferrule {

bool is_quantization(const Node& node) {
  const Op& op = node.op;
  return op.is<ops::Quantize, ops::Dequantize, ops::DynamicQuantize, ops::IntegerMatMul,
               ops::IntegerConv>() ||
         is_encoded_weight(node.output());
}

namespace rules {

Value transpose_encoded_weights(Value root, const Uses& /*uses*/) {
  const auto* op = root.op<ops::Transpose>();
  const auto* decoding = op != nullptr ? root.input(0).op<ops::Dequantize>() : nullptr;
  if (decoding == nullptr || !is_encoded_weight(root.input(0))) return {};
  Values inputs = root.input(0).node().inputs;
  for (Value& input : inputs) {
    if (input.rank() > 0) input = transpose(input, op->permutation);
  }
  ops::Dequantize moved = *decoding;
  if (moved.block_size > 1) {
    moved.axis = std::ranges::find(op->permutation, moved.axis) - op->permutation.begin();
  }
  return root.graph().add(moved, inputs);
}

Value decode_weights(Value root, const Uses& /*uses*/) {
  return is_encoded_weight(root) ? root.graph().add_constant(compute(root)) : Value();
}

Value expand_dynamic_quantize(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::DynamicQuantize>()) return {};
  const Value x = root.input(0), zero = scalar_like(x, 0);
  const auto extreme = [&](ops::Reduce::Kind kind, ops::Binary::Kind with_zero) {
    return apply(with_zero,
                 x.rank() == 0 ? x : reshape(reduce(kind, x, all_axes(x.rank())), Shape{}), zero);
  };
  const Value low = extreme(ops::Reduce::Kind::min, ops::Binary::Kind::min);
  const Value high = extreme(ops::Reduce::Kind::max, ops::Binary::Kind::max);
  const Value scale = select(apply(ops::Binary::Kind::equal, low, high), scalar_like(x, 1),
                             (high - low) / scalar_like(x, 255));
  const Value zero_point = to_integer_codes((zero - low) / scale, cast(zero, element::u8));
  return std::array{to_integer_codes(x / scale, zero_point), scale, zero_point}[root.index()];
}

Value expand_quantize(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Quantize>()) return {};
  const Value x = root.input(0);
  return with_shape_of(x, to_integer_codes(x / root.input(1), root.input(2)));
}

Value expand_dequantize(Value root, const Uses& /*uses*/) {
  if (root.node().op != ops::Dequantize{}) return {};
  const Value codes = root.input(0), zero_point = root.input(2);
  const Value steps = zero_point.type() == codes.type() ? centered(codes, zero_point)
                                                        : cast(codes, element::f32) - zero_point;
  return with_shape_of(codes, steps * root.input(1));
}

}  // namespace rules
}  // namespace ferrule
