#pragma once

#include "ferrule/port.hpp"
#include "ferrule/tensor.hpp"
#include "ort.hpp"

// ONNX Runtime's values and their types, as Ferrule's.
namespace ferrule::ort {

/// A value that is borrowed must outlive the tensor. What Ferrule stores otherwise than ONNX
/// Runtime does is copied in either case: strings, elements of under 8 bits, and misaligned data.
enum class Ownership : uint8_t { borrowed, copied };

Tensor to_tensor(Ort::ConstValue value, Ownership ownership);
Shape shape_of(Ort::ConstValue value);

/// Throws if the type is unknown, or Ferrule has no such type.
Port to_port(Ort::ConstValueInfo value);

/// Whether a partition can take or give it. The plugin interface has no way to make a sequence, a
/// map or an optional, and ONNX Runtime packs elements of under 8 bits.
bool can_cross(Ort::ConstValueInfo value);

}  // namespace ferrule::ort
