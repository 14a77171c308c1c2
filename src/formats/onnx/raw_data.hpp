#pragma once

#include "base/narrow_types.hpp"
#include "base/view.hpp"

namespace ferrule::onnx {

/// The bytes that such a tensor takes in a file.
inline size_t raw_size(element::Type type, const Shape& shape) {
  const size_t count = element_count(shape);
  return count / 8 * bit_width(type) + (count % 8 * bit_width(type) + 7) / 8;
}

}  // namespace ferrule::onnx
