#pragma once

#include "devices/cpu/kernels/narrow.hpp"

// Products of 4-bit strips, as they are, by rows that have been rounded to bytes. They need VNNI.
// Each block of a row has its own scale, as the weights' blocks have.
namespace ferrule::cpu {

/// A row in this many parts, each of which rounds what the earlier ones leave, is as good as f32.
inline constexpr int64_t kExactParts = 3;

/// A block of a rounded row starts with its scale; the sum of its bytes, negated; and that times
/// any zero point that all the weights share.
enum ByteTerms : int8_t { kByteScale, kByteSum, kByteStart, kByteTermWords };

/// Shorter blocks spend more on their scales than bytes save, and the sum of a longer one's bytes
/// would not fit an i16.
inline bool suits_byte_rows(const NarrowFormat& format) {
  return format.codes == element::u4 && format.zeros != element::f32 && format.block_size >= 32 &&
         format.block_size <= 256;
}

/// In words. A last block that ends in the middle of a vector gets the rest of it too.
inline int64_t byte_row_size(const NarrowFormat& format) {
  return (ceil_div(format.depth, format.block_size) + 1) * kByteTermWords + format.depth / 4;
}

class ByteRowKernels {
 public:
  /// Writes `parts` rows, one after another. False if `row` is not finite, or has a block that is
  /// too small to scale.
  virtual bool round(const NarrowFormat& format, const float* row, int64_t parts,
                     float* rounded) const = 0;
  /// For one row in `kExactParts`.
  virtual void multiply_parts(const float* rounded, const Strips& strips, float* output) const = 0;
  /// For rows of one part.
  virtual void multiply_rows(const float* rounded, int64_t rows, const Strips& strips,
                             Target output) const = 0;

 protected:
  ~ByteRowKernels() = default;
};

}  // namespace ferrule::cpu
