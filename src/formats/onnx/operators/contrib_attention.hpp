#pragma once

#include "formats/onnx/operators/node_context.hpp"

namespace ferrule::onnx {

/// What com.microsoft.Attention attends to. All but the first may be empty handles.
struct PackedAttention {
  /// Queries, keys and values side by side, with their bias, as [batch, sequence, columns].
  Value projection;
  Value mask_index;
  Value past;
  Value attention_bias;
};

/// That operator after its projection. It reads the attributes, and gives the output and `present`.
Values finish_attention(NodeContext& node, const PackedAttention& inputs);

}  // namespace ferrule::onnx
