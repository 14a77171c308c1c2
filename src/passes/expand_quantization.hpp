#pragma once

#include "passes/rewrite.hpp"

// The operators of quantisation are in a graph for the devices that have kernels for them. What a
// device does not take is spelt out again in plain operators.
namespace ferrule {

/// True for Quantize, Dequantize, DynamicQuantize, the integer products, and encoded weights.
bool is_quantization(const Node& node);

namespace rules {

/// Decodes an encoded weight, once, so that what follows from it folds.
Value decode_weights(Value root, const Uses& uses);
/// Each of these leaves the other operators as they are.
Value expand_dynamic_quantize(Value root, const Uses& uses);
Value expand_quantize(Value root, const Uses& uses);
Value expand_dequantize(Value root, const Uses& uses);

}  // namespace rules
}  // namespace ferrule
