#pragma once

#include "graph/graph.hpp"
#include "ops/convolution.hpp"

// Exact products of differences of bytes, on the f32 kernels. Those are exact while no sum passes
// 2^24, so a deep product is cut into parts, which are added as i32. Each takes f32 and gives i32.
namespace ferrule::onnx {

/// By NumPy's rules for vectors and batches.
Value multiply_integers(Value a, Value b);
Value convolve_integers(const ops::Conv& conv, Value x, Value filters);

}  // namespace ferrule::onnx
