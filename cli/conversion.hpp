#pragma once

#include <span>

#include "ferrule/port.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// The tensor itself if it has that type, and otherwise what ONNX's Cast makes of it.
Tensor cast(const Tensor& tensor, element::Type type);

/// Casts to the type of `input`. Throws if that changes a number by more than rounding.
Tensor convert_input(const Tensor& tensor, const Port& input);

template <class T>
std::span<const T> elements(const Tensor& dense) {
  return {dense.data<const T>(), dense.get_size()};
}

}  // namespace ferrule::cli
