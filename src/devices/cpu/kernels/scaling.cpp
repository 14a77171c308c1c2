// Scales rows for the arithmetics of scaled.hpp. A column of weights is scaled as a row too.
#include <bit>

#include "devices/cpu/kernels/scaled_words.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// 2^15.5, less what rounding each element can add to the norm, and less the norm's own error.
constexpr float kMostNorm = 46340 - 14 - 2;
static_assert(kMostScaledDepth <= 28 * 28);

// All ones at the first word of each pair.
constexpr auto kPairStarts = [] {
  std::array<int32_t, kMostScaledDepth> masks{};
  for (int64_t k = 0; k < kMostScaledDepth; k += kPairedRound) masks[k] = masks[k + 2] = -1;
  return masks;
}();

struct Magnitude {
  float squares;
  float largest_square;
};

/// Reads the block of one row after another, times the factors, into a buffer.
class BlockReader {
 public:
  HWY_INLINE explicit BlockReader(const BlockScaling& block)
      : block_(block),
        first_segment_(block.depth.begin / block.rows.segment_depth),
        skipped_(block.depth.begin % block.rows.segment_depth) {
    std::fill_n(values_.begin() + block.depth.size(), kLanes + 1, 0.0F);
  }

  HWY_INLINE Magnitude read(int64_t row) {
    const Rows& rows = block_.rows;
    const float* const* start = rows.starts + first_segment_ * rows.count + row;
    const float* factors = block_.factors + block_.depth.begin;
    float* values = values_.data();
    Vec squares = splat(0), largest = squares;
    for (int64_t left = block_.depth.size(), skipped = skipped_; left > 0; skipped = 0) {
      const int64_t count = std::min(rows.segment_depth - skipped, left);
      const float* source = *start + rows.offset + skipped;
      for_each_vector(count, [&](auto lanes, int64_t k) FERRULE_INLINE {
        const Vec value = lanes.load(source + k) * lanes.load(factors + k), square = value * value;
        Whole().store(value, values + k);
        squares += square;
        largest = hn::Max(largest, square);
      });
      start += rows.count, factors += count, values += count, left -= count;
    }
    return {hn::GetLane(hn::SumOfLanes(kFloats, squares)),
            hn::GetLane(hn::MaxOfLanes(kFloats, largest))};
  }

  /// Zeros follow the block.
  HWY_INLINE Vec at(int64_t k) const { return Whole().load(&values_[k]); }

  HWY_INLINE bool is_zero() const {
    Vec bits = splat(0);
    for (int64_t k = 0; k < block_.depth.size(); k += kLanes) bits = hn::Or(bits, at(k));
    return hn::AllTrue(kFloats, hn::Abs(bits) == splat(0));
  }

 private:
  const BlockScaling block_;
  int64_t first_segment_;
  int64_t skipped_;
  alignas(Vec) std::array<float, kMostScaledDepth + 2 * kLanes> values_;
};

/// What a row is divided by.
template <Arithmetic kArithmetic>
HWY_INLINE float scale_of(Magnitude magnitude, float share_of_each) {
  if constexpr (is_int16(kArithmetic)) {
    // The sum of an input and a weight has to fit too, if they are paired.
    constexpr float most = is_paired(kArithmetic) ? 16383 : 32767;
    const float square = std::max(magnitude.squares * (1 / (kMostNorm * kMostNorm)),
                                  magnitude.largest_square * (1 / (most * most)));
    return hn::GetLane(hn::Sqrt(hn::Set(hn::CappedTag<float, 1>(), square)));
  }
  // Halving the bits of a float halves its exponent, and its bias, which is then made up again.
  constexpr uint32_t exponent = 0x7F800000, half_bias = 64 << 23;
  const auto mean_square = std::bit_cast<uint32_t>(magnitude.squares * share_of_each);
  return std::bit_cast<float>((mean_square / 2 + half_bias) & exponent);
}

template <Arithmetic kArithmetic>
HWY_NOINLINE bool scale_rows(const BlockScaling& block) {
  using Word = Words<kArithmetic>;
  constexpr hn::Repartition<uint64_t, Floats> pairs;
  const int64_t words = words_for(kArithmetic, block.depth.size());
  const int64_t words_in_rounds = words - words % kPairedRound;
  const float share_of_each = 1 / static_cast<float>(block.depth.size());
  BlockReader reader(block);
  bool are_regular = true;
  for (int64_t row = 0; row < block.rows.count; ++row) {
    float* output = block.output.at(row, 0).data;
    const Magnitude magnitude = reader.read(row);
    if (!(magnitude.squares >= kLeastSquares && magnitude.squares <= kMostSquares)) [[unlikely]] {
      const bool has_nan = std::isnan(magnitude.squares);
      are_regular &= has_nan || reader.is_zero();
      std::fill(output + kCrossTerm, output + words, 0.0F);
      output[kScaleTerm] = has_nan ? magnitude.squares : 0;
      continue;
    }
    const float scale = scale_of<kArithmetic>(magnitude, share_of_each);
    const Vec factor = splat(1 / scale);
    Vec crosses = splat(0);
    for (int64_t k = 0; k < words; k += kLanes) {
      // Which two elements share a word does not matter, since rows and columns agree.
      const Vec word = Word::kAreInt16 ? rounded_words(reader.at(k), reader.at(k + words), factor)
                                       : reader.at(k) * factor;
      Whole().store(word, output + k);
      if constexpr (is_paired(kArithmetic)) {
        Vec first = hn::And(word, as_words(hn::LoadU(kInts, &kPairStarts[k])));
        if (k + kLanes > words_in_rounds) {
          first = Part{static_cast<size_t>(std::max<int64_t>(words_in_rounds - k, 0))}.pad(
              first, splat(0));
        }
        Word::multiply_add(crosses, first, as_words(hn::ShiftRight<32>(hn::BitCast(pairs, word))));
      }
    }
    output[kScaleTerm] = scale;
    // One element alone selects from the other side, which plain steps give back exactly.
    const bool selects = !Word::kAreInt16 && magnitude.largest_square == magnitude.squares;
    output[kCrossTerm] = selects ? NAN : hn::GetLane(Word::negated_total(crosses));
  }
  return are_regular;
}

}  // namespace

bool SimdScaledKernels::scale(const BlockScaling& block) const {
  return with_arithmetic(block.arithmetic,
                         [&](auto kArithmetic) { return scale_rows<kArithmetic>(block); });
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
