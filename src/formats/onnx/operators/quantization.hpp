#pragma once

#include "formats/onnx/operators/node_context.hpp"
#include "ops/code_formulas.hpp"

// What the quantised operators share.
namespace ferrule::onnx {

/// Stands for (codes - zero_point) * scale. Both parameters broadcast to the codes.
struct Quantized {
  Value codes;
  Value scale;
  /// An empty handle means zero.
  Value zero_point;
};

/// For bytes these two are core operators, which a device may run on integers. Codes have the zero
/// point's type.
Value reals_of(const Quantized& x);
Value codes_of(Value x, Value scale, Value zero_point);
/// A scale or a zero point of `x` as core operators take it. An empty handle gives zero.
Value as_parameter(Value parameter, Value x);

/// In plain operators, which fold.
Value dequantize(const Quantized& x);
/// The codes that lie nearest to this many steps above the zero point, whose type they have.
Value to_codes(Value steps, Value zero_point, bool saturate = true);
/// To u8, with the one scale that spans both `x` and zero.
Quantized quantize_dynamically(Value x);

/// A scalar for a parameter that has one element, and otherwise the parameter, even an empty
/// handle.
Value scalar_if_single(Value parameter);
/// A scalar or a vector, shaped to broadcast along this axis of `x`. It may be an empty handle.
Value along_axis(Value parameter, Value x, int64_t axis);
/// Repeats each parameter for a block of `x` along `axis`. It may be an empty handle.
Value over_blocks(Value parameter, Value x, int64_t axis, int64_t block_size);

}  // namespace ferrule::onnx
