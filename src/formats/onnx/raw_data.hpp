#pragma once

#include "base/narrow_types.hpp"
#include "base/view.hpp"
#include "base/weights/weight_loader.hpp"

namespace ferrule::onnx {

/// The bytes that such a tensor takes in a file.
inline size_t raw_size(element::Type type, const Shape& shape) {
  const size_t count = element_count(shape);
  return count / 8 * bit_width(type) + (count % 8 * bit_width(type) + 7) / 8;
}

/// A weight whose elements are `bytes`, which are a part of the source and packed as in a file.
Tensor load_raw(WeightLoader& loader, element::Type type, const Shape& shape,
                std::span<const std::byte> bytes, const WeightLoader::Source& source);

}  // namespace ferrule::onnx
