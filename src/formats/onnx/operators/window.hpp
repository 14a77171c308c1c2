#pragma once

#include "formats/onnx/operators/node_context.hpp"
#include "ops/window.hpp"

namespace ferrule::onnx {

/// An attribute with a fixed number of elements, which are all `otherwise` by default.
Integers list_of(NodeContext& node, std::string_view name, size_t size, int64_t otherwise);

/// From the attributes that all convolutions have.
ops::Window window_of_filters(NodeContext& node, Value filters);

}  // namespace ferrule::onnx
