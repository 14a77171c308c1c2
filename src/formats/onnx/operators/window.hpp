#pragma once

#include "formats/onnx/operators/node_context.hpp"
#include "ops/window.hpp"

// The attributes that operators with a sliding window share.
namespace ferrule::onnx {

/// An attribute with a fixed number of elements, which are all `otherwise` by default.
Integers list_of(NodeContext& node, std::string_view name, size_t size, int64_t otherwise);
/// Reads the strides, dilations and pads.
ops::Window window_of(NodeContext& node, const Shape& sizes);
ops::Window window_of_filters(NodeContext& node, Value filters);

}  // namespace ferrule::onnx
