#pragma once

#include "graph/op.hpp"

// Between reals and the codes that stand for them. A scale is f32. It, like a zero point, is a
// scalar or has the rank of the data, and broadcasts to it.
namespace ferrule::ops {

inline bool is_byte(element::Type type) { return type == element::u8 || type == element::i8; }

/// (codes - zero point) * scale, as f32. Inputs: the codes, the scale and the zero point.
struct Dequantize {
  static constexpr std::string_view name = "Dequantize";
  /// Along this axis, each parameter serves a block of codes. The last block may be short.
  int64_t axis = 0;
  int64_t block_size = 1;

  Role role(size_t input) const { return input == 0 ? Role::encoded : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Dequantize&) const = default;
};

/// The nearest codes, of the zero point's type, which is u8 or i8. Halves go to an even number of
/// steps, and NaN to the least code. Inputs: f32, the scale and the zero point.
struct Quantize {
  static constexpr std::string_view name = "Quantize";

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Quantize&) const = default;
};

/// One scale and zero point for all the u8 codes of a tensor.
struct Coding {
  float scale = 1;
  int32_t zero_point = 0;

  /// The one whose codes just span these numbers and zero.
  static Coding spanning(float least, float greatest);
  bool operator==(const Coding&) const = default;
};

/// From f32 to u8, by the coding that spans the input. Outputs: codes, scale and zero point.
struct DynamicQuantize {
  static constexpr std::string_view name = "DynamicQuantize";

  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const DynamicQuantize&) const = default;
};

/// Throws unless a scale or a zero point suits data of this shape.
void require_parameter(const ValueInfo& parameter, const Dims& shape);

}  // namespace ferrule::ops
