#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferrule/export.hpp"
#include "ferrule/tensor.hpp"

// For filling a ModelBuilder from another program's ONNX graph.
namespace ferrule {

/// The type that a number of ONNX's TensorProto.DataType stands for. Throws if there is none.
FERRULE_API element::Type from_onnx_type(int64_t data_type);

/// A copy of `raw_data`, in which ONNX packs elements of under 8 bits. Throws if its size is wrong.
FERRULE_API Tensor from_onnx_data(element::Type type, const Shape& shape,
                                  std::span<const std::byte> raw_data);

}  // namespace ferrule
