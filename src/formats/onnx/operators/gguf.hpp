#pragma once

#include <string_view>

#include "graph/graph.hpp"

namespace ferrule::onnx {

/// Decodes a vector of bytes in one of GGUF's block formats, such as "gguf:q4_0", to f32.
Value decode_gguf(Value bytes, std::string_view name, const Shape& shape);

}  // namespace ferrule::onnx
