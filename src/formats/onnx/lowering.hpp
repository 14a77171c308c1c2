#pragma once

#include "ferrule/model_builder.hpp"
#include "graph/graph.hpp"

namespace ferrule::onnx {

using Opsets = std::map<std::string, int64_t>;

/// "Conv", or "com.microsoft.Attention" outside the standard domain and the IR's.
std::string qualified_type(const OnnxNode& node);
/// The version of the node's domain. Throws if Ferrule does not know what the node means in it.
int64_t opset_of(const OnnxNode& node, const Opsets& opsets);
bool can_lower(const OnnxNode& node);

/// f16 or bf16 as f32. With `keeps_matrices`, large constant ones stay small.
Value widen(Value half, bool keeps_matrices);

/// Adds the core nodes that stand for an ONNX node. `inputs` and the result have a value for each
/// of the node's inputs and outputs; one that is left out may be an empty handle.
Values lower_node(const OnnxNode& node, Values inputs, const Opsets& opsets, Graph& graph);

}  // namespace ferrule::onnx
