#pragma once

#include <span>

#include "devices/cpu/kernels/kernels.hpp"
#include "ops/quantization.hpp"

// The kernels on 8-bit codes. Activations are u8 and packed weights i8, as VNNI has them. All sums
// are exact, and wrap in i32.
namespace ferrule::cpu {

inline constexpr int64_t kWordBytes = 4;

/// From reals to u8: they become a whole number of steps within the bounds, above the zero point.
struct Rounding {
  ops::Coding coding;
  float low = static_cast<float>(-coding.zero_point);
  float high = low + 255;

  bool operator==(const Rounding&) const = default;
};

/// A function of a byte.
using ByteTable = std::array<uint8_t, 256>;

/// Like `Rows`, in bytes. A product reads each segment up to the end of its last word.
struct CodeRows {
  const uint8_t* const* starts = nullptr;
  int64_t count = 0;
  int64_t segments = 0;
  int64_t segment_bytes = 0;
  /// The padding, if that is zeros, which a tile may leave out.
  const uint8_t* zeros = nullptr;
  /// Of each row's codes, for weights that have zero points.
  const int32_t* sums = nullptr;
};

/// What becomes of a layer's sums, in this order. A `Source` here is optional, and is one row with
/// a word for each column.
struct SumEpilogue {
  int32_t input_zero = 0;
  Source weight_zeros;  // i32, of the weights as they are packed
  Source offsets;       // i32
  /// A result in i32 is now complete. Any other is scaled, and gets its bias.
  const float* row_scales = nullptr;
  float input_scale = 1;
  Source scales;
  Source bias;
  /// For codes that only an addition reads, and that are not stored: they are rounded, in steps,
  /// and then scaled for the sum.
  std::optional<Rounding> early_rounding;
  float late_scale = 1;
  Source late_bias;
  /// Laid out as the output is: f32, or u8 that is scaled.
  const void* addend = nullptr;
  float addend_scale = 1;
  /// A result in f32 is bounded. One in u8 is in steps by now, and is rounded and looked up.
  Bounds bounds;
  Rounding rounding;
  const ByteTable* table = nullptr;

  element::Type type{};
  void* output = nullptr;
  int64_t stride = 0;
};

/// Before its words of four weights, a panel has two more for each column.
enum CodePanelRows : int8_t { kWeightSums, kWeightSpans, kCodePanelHeader };

/// Some columns of a matrix of bytes, to be packed.
struct CodeColumns {
  static constexpr int64_t kNowhere = std::numeric_limits<int64_t>::min();
  const uint8_t* data;
  /// Of the first column's element for each byte of depth, or `kNowhere` where a word is not full.
  std::span<const int64_t> offsets;
  int64_t column_stride;
  int64_t columns;
  /// Then 128 is taken from each.
  bool is_unsigned;
};

/// At most a panel's width of a layer's result, from `place` on.
struct CodeBlock {
  CodeRows rows;
  Extent place;
  int64_t columns;
  const SumEpilogue& epilogue;
  bool has_vnni;
};

/// The u8 filters of a depthwise layer, with a row for each segment. Without any, they are ones.
struct ChannelCodes {
  const uint8_t* data;
  int64_t stride;
};

class CodeKernels {
 public:
  virtual void pack(const CodeColumns& source, float* panel) const = 0;
  virtual void sum_rows(const CodeRows& rows, int32_t* sums) const = 0;
  /// `upcoming` is as in `PanelProduct`.
  virtual void multiply_panel(const CodeBlock& block, const float* panel,
                              const float* upcoming) const = 0;
  /// Each column reads only its own byte of each segment. The rows need no sums.
  virtual void multiply_channels(const CodeBlock& block, ChannelCodes weights) const = 0;
  /// Over the segments of each row. The output is dense.
  virtual void maximize(const CodeRows& rows, uint8_t* output) const = 0;

  /// These have the results of the reference kernels.
  virtual void quantize(const float* reals, const Rounding& rounding, uint8_t* codes,
                        int64_t count) const = 0;
  virtual void dequantize(const uint8_t* codes, ops::Coding coding, float* reals,
                          int64_t count) const = 0;
  virtual void look_up(const uint8_t* bytes, const ByteTable& table, uint8_t* output,
                       int64_t count) const = 0;

 protected:
  ~CodeKernels() = default;
};

}  // namespace ferrule::cpu
