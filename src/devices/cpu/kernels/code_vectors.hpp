#pragma once

#include "devices/cpu/kernels/codes.hpp"
#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

// Vectors of bytes, and the ways between them and vectors of words.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

class SimdCodeKernels final : public CodeKernels {
 public:
  void pack(const CodeColumns& source, float* panel) const override;
  void sum_rows(const CodeRows& rows, int32_t* sums) const override;
  void multiply_panel(const CodeBlock& block, const float* panel,
                      const float* upcoming) const override;
  void multiply_channels(const CodeBlock& block, ChannelCodes weights) const override;
  void maximize(const CodeRows& rows, uint8_t* output) const override;
  void quantize(const float* reals, const Rounding& rounding, uint8_t* codes,
                int64_t count) const override;
  void dequantize(const uint8_t* codes, ops::Coding coding, float* reals,
                  int64_t count) const override;
  void look_up(const uint8_t* bytes, const ByteTable& table, uint8_t* output,
               int64_t count) const override;
};

using Bytes = hn::Vec<decltype(kBytes)>;
inline constexpr int64_t kByteLanes = kWordBytes * kLanes;

HWY_INLINE Vec splat_int(int32_t value) { return as_words(hn::Set(kInts, value)); }
HWY_INLINE Vec to_reals(Vec ints) { return hn::ConvertTo(kFloats, as_ints(ints)); }
HWY_INLINE Vec add_ints(Vec a, Vec b) { return as_words(as_ints(a) + as_ints(b)); }

/// The first `count` bytes, or as many as the vector has. Any others are zeros.
template <class Tag>
HWY_INLINE auto load_bytes(Tag tag, const uint8_t* from, int64_t count) {
  constexpr int64_t lanes = hn::MaxLanes(Tag());
  if (count >= lanes) return hn::LoadU(tag, from);
  if constexpr (kLanes == 16) {  // only AVX-512 masks bytes
    return hn::MaskedLoad(hn::FirstN(tag, count), tag, from);
  } else {
    std::array<uint8_t, lanes> bytes{};
    std::memcpy(bytes.data(), from, count);
    return hn::LoadU(tag, bytes.data());
  }
}

HWY_INLINE void store_bytes(Bytes bytes, uint8_t* to, int64_t count) {
  if (count >= kByteLanes) return hn::StoreU(bytes, kBytes, to);
  if constexpr (kLanes == 16) {
    hn::BlendedStore(bytes, hn::FirstN(kBytes, count), kBytes, to);
  } else {
    constexpr hn::Half<hn::Repartition<uint8_t, Floats>> half;
    if (count == kByteLanes / 2) return hn::StoreU(hn::LowerHalf(half, bytes), half, to);
    std::array<uint8_t, kByteLanes> all;
    hn::StoreU(bytes, kBytes, all.data());
    std::memcpy(to, all.data(), count);
  }
}

/// A byte for each word, as i32.
HWY_INLINE Vec load_widened(const uint8_t* from, int64_t count = kLanes) {
  return as_words(hn::PromoteTo(kInts, load_bytes(hn::Rebind<uint8_t, Floats>(), from, count)));
}

HWY_INLINE Vec load_words(const float* from, int64_t count) {
  return count >= kLanes ? Whole().load(from) : Part{static_cast<size_t>(count)}.load(from);
}

HWY_INLINE void store_words(Vec words, float* to, int64_t count) {
  count >= kLanes ? Whole().store(words, to) : Part{static_cast<size_t>(count)}.store(words, to);
}

/// Rounds numbers of steps to codes. NaN gets the least.
class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Rounding& rounding)
      : high_(splat(rounding.high)),
        zero_point_(as_words(hn::Set(kShorts, static_cast<int16_t>(rounding.coding.zero_point)))),
        least_(hn::Set(kBytes, static_cast<uint8_t>(static_cast<int32_t>(rounding.low) +
                                                    rounding.coding.zero_point))),
        order_(hn::SetTableIndices(kFloats, kOrder.data())) {}

  /// The codes of up to four vectors, in order.
  template <int kVectors>
  HWY_INLINE Bytes operator()(const Vec (&steps)[kVectors]) const {
    const auto ints = [&](int j) FERRULE_INLINE {
      return nearest_ints(at_most(steps[std::min(j, kVectors - 1)], high_));
    };
    const auto shorts = [&](int j) FERRULE_INLINE {
      return as_words(hn::SaturatedAdd(hn::ReorderDemote2To(kShorts, ints(j), ints(j + 1)),
                                       as_shorts(zero_point_)));
    };
    const Vec first = shorts(0), bytes = narrow_blocks(first, kVectors > 2 ? shorts(2) : first);
    return hn::Max(as_bytes(hn::TableLookupLanes(bytes, order_)), least_);
  }

 private:
  // Narrowing leaves a word of each of the four vectors in every block of 128 bits.
  static constexpr auto kOrder = [] {
    std::array<int32_t, kLanes> order{};
    for (int32_t i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
    return order;
  }();

  Vec high_;
  Vec zero_point_;
  Bytes least_;
  decltype(hn::SetTableIndices(kFloats, kOrder.data())) order_;
};

/// A shuffle reaches 16 bytes, so each sixteenth of the table has its turn.
HWY_INLINE Bytes look_up_bytes(Bytes bytes, const ByteTable& table) {
  const Bytes place = bytes & hn::Set(kBytes, 15), part = bytes ^ place;
  Bytes results = place;
  FERRULE_UNROLL for (int first = 0; first < 256; first += 16) {
    alignas(16) std::array<uint8_t, 16> entries;
    std::memcpy(entries.data(), &table[first], entries.size());
    results = hn::IfThenElse(part == hn::Set(kBytes, static_cast<uint8_t>(first)),
                             hn::TableLookupBytes(hn::LoadDup128(kBytes, entries.data()), place),
                             results);
  }
  return results;
}

/// The arithmetic of any CPU: even and odd bytes are widened to i16, whose products cannot
/// saturate.
struct WidenedSteps {
  static constexpr int kRound = 2;

  template <int kRows, int kVectors>
  static HWY_INLINE void multiply(Vec (&sums)[kRows][kVectors], auto input_of, auto weights_of) {
    Vec even[kVectors], odd[kVectors];
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
      const auto weights = as_shorts(weights_of(j));
      even[j] = as_words(hn::ShiftRight<8>(hn::ShiftLeft<8>(weights)));
      odd[j] = as_words(hn::ShiftRight<8>(weights));
    }
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
      const auto input = hn::BitCast(hn::Repartition<uint16_t, Floats>(), input_of(i));
      const Vec low = hn::And(as_words(input), splat_int(0x00FF00FF));
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j)
          accumulate_widened(sums[i][j], low, even[j]);
      const Vec high = as_words(hn::ShiftRight<8>(input));
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j)
          accumulate_widened(sums[i][j], high, odd[j]);
    }
  }

  template <int kRows, int kVectors>
  static HWY_INLINE void step(Vec (&sums)[kRows][kVectors], const float* const (&rows)[kRows],
                              int64_t k, const float*& panel) {
    multiply(
        sums, [&](int i) FERRULE_INLINE { return splat(rows[i][k]); },
        [&](int j) FERRULE_INLINE { return hn::Load(kFloats, panel + j * kLanes); });
    panel += kVectors * kLanes;
  }

  static HWY_INLINE void round(auto& sums, const auto& rows, int64_t k, const float*& panel) {
    FERRULE_UNROLL for (int u = 0; u < kRound; ++u) step(sums, rows, k + u, panel);
  }
};

/// A column's span is the greatest of its weights plus this, as u8. If that is at most twice as
/// much, no two of its products can saturate an i16.
inline constexpr uint8_t kSmallWeight = 64;

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
