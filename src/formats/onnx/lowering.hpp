#pragma once

#include "ferrule/model_builder.hpp"
#include "graph/graph.hpp"

namespace ferrule::onnx {

bool can_lower(const OnnxNode& node);

/// Adds the core nodes that stand for an ONNX node. `inputs` and the result have a value for each
/// of the node's inputs and outputs; one that is left out may be an empty handle.
Values lower_node(const OnnxNode& node, Values inputs, int64_t opset, Graph& graph);

}  // namespace ferrule::onnx
