#pragma once

#include "ferrule/model_builder.hpp"
#include "formats/onnx/tensor_decoder.hpp"

namespace ferrule::onnx {

/// Takes a ModelProto. Throws an `Error` if it makes no sense, and a `protozero::exception` if it
/// breaks the wire format.
ModelBuilder decode_model(wire::Message message, TensorDecoder& tensors);

}  // namespace ferrule::onnx
