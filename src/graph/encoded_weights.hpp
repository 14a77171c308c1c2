#pragma once

#include "graph/graph.hpp"

// Weights that a node decodes, and that do not fold, so that a device can keep them small.
namespace ferrule {

/// True if the node that makes this value has only constant inputs, of which one is `encoded`.
bool is_encoded_weight(Value value);

/// By value id: it follows from constants alone, by way of an encoded weight.
std::vector<bool> find_decoded_weights(const Graph& graph);

/// The elements of a value that follows from constants alone, by the reference kernels.
Tensor compute(Value value);

}  // namespace ferrule
