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

}  // namespace ferrule::onnx
