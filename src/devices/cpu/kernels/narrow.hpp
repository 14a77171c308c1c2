#pragma once

#include "devices/cpu/kernels/scaled.hpp"

// Products on weights of 4, 8 or 16 bits. A matrix is cut into strips, which are a vector of
// columns wide and lie one after another, so that a thread reads memory from front to back.
namespace ferrule::cpu {

/// A word of 4-bit codes holds this many steps of depth, and the kernels take as many at a time.
inline constexpr int64_t kNarrowRound = 8;
/// Up to here, the sums of all the rows and what decoding takes fit in the registers.
inline constexpr int64_t kMostStreamedRows = 4;

/// A strip of reals has a vector of them for each step of depth. One of codes is made of blocks: a
/// vector of scales, perhaps one of zero points, and vectors of words with the first step lowest.
struct NarrowFormat {
  element::Type codes;  // u4, nf4, u8, f16 or bf16
  /// A multiple of two rounds.
  int64_t depth;
  /// Whole rounds. The last block may be short.
  int64_t block_size = depth;
  element::Type scales = element::f32;  // or f16 or bf16
  /// u8 or f32. Without any, all the blocks have `shared_zero`.
  std::optional<element::Type> zeros = {};
  uint8_t shared_zero = 0;

  static constexpr int bits_of(element::Type codes) {
    return codes == element::u4 || codes == element::nf4 ? 4 : codes == element::u8 ? 8 : 16;
  }
  bool has_blocks() const { return bits() < 16; }
  int64_t bits() const { return bits_of(codes); }

  // In bytes, for one column.
  int64_t scale_bytes() const { return !has_blocks() ? 0 : scales == element::f32 ? 4 : 2; }
  int64_t header_bytes() const {
    return scale_bytes() + (!zeros ? 0 : zeros == element::u8 ? 1 : 4);
  }
  /// Before this step of depth. The header of its block counts, unless it is the block's first.
  int64_t bytes_before(int64_t step) const {
    return ceil_div(step, block_size) * header_bytes() + step * bits() / 8;
  }
  int64_t column_bytes() const { return bytes_before(depth); }

  bool operator==(const NarrowFormat&) const = default;
};

/// Some adjacent strips.
struct Strips {
  const NarrowFormat& format;
  const std::byte* data;
  int64_t columns;
};

/// Makes strips into one panel of the tile kernel, for a part of their depth.
struct Expansion {
  Strips strips;
  /// Whole pairs of rounds.
  Interval depth;
  Arithmetic arithmetic;
  /// For a scaled arithmetic: the inverses of the channels' factors, and the panel's terms.
  const float* inverses;
  const float* terms;
  float* panel;
};

class ByteRowKernels;

class NarrowKernels {
 public:
  /// output = rows * strips, for up to `kMostStreamedRows` rows of one segment.
  virtual void multiply(const Rows& rows, const Strips& strips, Target output) const = 0;
  virtual void expand(const Expansion& expansion) const = 0;
  virtual const ByteRowKernels& on_bytes() const = 0;

 protected:
  ~NarrowKernels() = default;
};

}  // namespace ferrule::cpu
