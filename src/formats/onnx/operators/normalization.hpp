#pragma once

#include "graph/graph.hpp"

namespace ferrule::onnx {

/// PyTorch exports GroupNorm as an InstanceNormalization of images reshaped to [batch, groups,
/// rest]. True if `x` is such.
bool is_grouped_image(Value x);

Value log_softmax(Value x, int64_t axis);

/// Standardises `groups` groups of the channels on axis 1, and keeps the layout of `x` in memory.
/// The scale and the bias are vectors with a number for each channel.
Value normalize_groups(Value x, int64_t groups, float epsilon, Value scale, Value bias);

}  // namespace ferrule::onnx
