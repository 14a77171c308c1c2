#pragma once

#include "ferrule/tensor.hpp"

namespace ferrule {

/// Gives `buffer` this shape, and new memory only if its own is too small. Its type never changes.
inline const Tensor& reuse(Tensor& buffer, element::Type type, const Shape& shape) {
  if (!buffer) buffer = Tensor(type, shape);
  buffer.set_shape(shape);
  return buffer;
}

}  // namespace ferrule
