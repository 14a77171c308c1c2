#pragma once

#include "formats/onnx/operators/node_context.hpp"

namespace ferrule::onnx {

/// Fresh numbers in [0, 1) for every run, in the shape of `x`: f64 if `x` is, and otherwise f32.
/// Reads the attribute "seed", which may be a real or an integer.
Value uniform_like(NodeContext& node, Value x);

}  // namespace ferrule::onnx
