#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// As `Dequantize` along axis 0, for a matrix whose unsigned codes share bytes down its columns,
/// the first lowest. The last block is filled up.
///
/// Inputs: u8 [blocks * block_size * bits / 8, columns]; the scales, f32 [blocks, columns]; and the
/// zero points, f32, which are like the scales or a scalar.
struct DequantizePacked {
  static constexpr std::string_view name = "DequantizePacked";
  int bits;
  int64_t block_size;
  int64_t depth;
  /// The model lets a product by these weights round both of its sides to this many bits.
  int least_bits = 32;

  Role role(size_t input) const { return input == 0 ? Role::encoded : Role::computed; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const DequantizePacked&) const = default;
};

}  // namespace ferrule::ops
