#pragma once

#include "formats/onnx/operators/node_context.hpp"
#include "ops/window.hpp"

namespace ferrule::onnx {

/// From the attributes that all convolutions have.
ops::Window window_of_filters(NodeContext& node, Value filters);

}  // namespace ferrule::onnx
