#pragma once

#include "formats/onnx/tensor_decoder.hpp"

namespace ferrule::onnx {

/// Takes a SparseTensorProto, and gives the dense tensor.
NamedTensor decode_sparse(wire::Message message, TensorDecoder& tensors);

}  // namespace ferrule::onnx
