#pragma once

#include <functional>

#include "formats/onnx/operators/node_context.hpp"

// What the quantised operators share. They all compute in f32, which holds every code exactly.
namespace ferrule::onnx {

/// Stands for (codes - zero_point) * scale. Both parameters broadcast to the codes.
struct Quantized {
  Value codes;
  Value scale;
  /// An empty handle means zero.
  Value zero_point;
};

/// codes - zero_point, as f32. The zero point may be an empty handle.
Value centered(Value codes, Value zero_point);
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
/// Makes `axis` into two, of which the second has the length `size`. Zeros fill up the last run.
Value in_runs(Value x, int64_t axis, int64_t size);
/// Makes sure that broadcasting with a parameter has not made `result` larger than `x`.
Value with_shape_of(Value x, Value result);

/// The formula's result. If the inputs are constant, so is that, however much larger it is, and
/// what came between is freed. The formula reads no other values. Inputs may be empty handles.
Value precomputed(const Values& inputs, const std::function<Value(const Values&)>& formula);

}  // namespace ferrule::onnx
