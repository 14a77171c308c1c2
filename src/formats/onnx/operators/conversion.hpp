#pragma once

#include "formats/onnx/operators/node_context.hpp"

namespace ferrule::onnx {

/// How a number becomes an 8-bit real. The defaults are those of the plain `cast`.
struct CastRules {
  enum class Rounding : uint8_t { up, down, nearest };

  /// Without it, what is out of range becomes infinity, or NaN in a type that has none.
  bool saturate = true;
  /// For f8e8m0 only.
  Rounding rounding = Rounding::up;
};

/// Like the plain `cast`, it does not saturate in an integer type of 4 or 2 bits: clip before it.
Value cast(Value x, element::Type type, const CastRules& rules);

/// True for a constant matrix of f16 or bf16 that is worth keeping in that size.
bool is_half_matrix(Value x);
/// Such a matrix as f32. Unlike a cast, this does not fold.
Value widened_weights(Value x);

}  // namespace ferrule::onnx
