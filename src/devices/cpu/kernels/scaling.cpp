// Scales rows for the arithmetics of scaled.hpp.
#include "devices/cpu/kernels/scaled_words.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// All ones at the first word of each pair.
constexpr auto kPairStarts = [] {
  std::array<int32_t, kMostScaledDepth> masks{};
  for (int64_t k = 0; k < kMostScaledDepth; k += kPairedRound) masks[k] = masks[k + 2] = -1;
  return masks;
}();

// A row alone is one long chain of operations, so rows go in fours. A `Quad` has a lane for each.
constexpr int kQuad = 4;
constexpr hn::FixedTag<float, kQuad> kQuads;
using Quad = hn::Vec<decltype(kQuads)>;
constexpr hn::Repartition<uint64_t, Floats> kPairs;

HWY_INLINE std::array<float, kQuad> lanes_of(Quad quad) {
  std::array<float, kQuad> lanes;
  hn::StoreU(quad, kQuads, lanes.data());
  return lanes;
}

HWY_INLINE Quad fold_blocks(auto tag, auto vector, auto combine) {
  if constexpr (hn::MaxLanes(tag) == kQuad) {
    return vector;
  } else {
    const hn::Half<decltype(tag)> half;
    return fold_blocks(half, combine(hn::LowerHalf(half, vector), hn::UpperHalf(half, vector)),
                       combine);
  }
}

/// Combines the lanes of each of four vectors.
HWY_INLINE Quad fold_each(const Vec (&vectors)[kQuad], auto combine) {
  const auto merge = [&](auto tag, Vec a, Vec b) FERRULE_INLINE {
    const auto first = hn::BitCast(tag, a), second = hn::BitCast(tag, b);
    return combine(as_words(hn::InterleaveLower(tag, first, second)),
                   as_words(hn::InterleaveUpper(tag, first, second)));
  };
  return fold_blocks(
      kFloats,
      merge(kPairs, merge(kFloats, vectors[0], vectors[1]), merge(kFloats, vectors[2], vectors[3])),
      combine);
}

struct Magnitudes {
  Quad squares;
  Quad largest_square;
};

/// Reads the block of four rows, times the factors, into buffers.
class BlockReader {
 public:
  HWY_INLINE explicit BlockReader(const BlockScaling& block)
      : block_(block),
        first_segment_(block.depth.begin / block.rows.segment_depth),
        skipped_(block.depth.begin % block.rows.segment_depth) {
    for (auto& buffer : buffers_) std::fill_n(&buffer[block.depth.size()], kLanes + 1, 0.0F);
  }

  HWY_INLINE Magnitudes read(const int64_t (&indices)[kQuad]) {
    const Rows& rows = block_.rows;
    const float* const* starts = rows.starts + first_segment_ * rows.count;
    const float* factors = block_.factors + block_.depth.begin;
    Vec squares[kQuad], largest[kQuad];
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) squares[i] = largest[i] = splat(0);
    for (int64_t done = 0, skipped = skipped_; done < block_.depth.size(); skipped = 0) {
      const int64_t count = std::min(rows.segment_depth - skipped, block_.depth.size() - done);
      const float* sources[kQuad];
      FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
        sources[i] = starts[indices[i]] + rows.offset + skipped;
      }
      for_each_vector(count, [&](auto lanes, int64_t k) FERRULE_INLINE {
        const Vec factor = lanes.load(factors + done + k);
        FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
          const Vec value = lanes.load(sources[i] + k) * factor, square = value * value;
          Whole().store(value, &buffers_[i][done + k]);
          squares[i] += square;
          largest[i] = hn::Max(largest[i], square);
        }
      });
      starts += rows.count;
      done += count;
    }
    return {fold_each(squares, [](auto a, auto b) FERRULE_INLINE { return a + b; }),
            fold_each(largest, [](auto a, auto b) FERRULE_INLINE { return hn::Max(a, b); })};
  }

  /// Zeros follow the block.
  HWY_INLINE Vec at(int row, int64_t k) const { return Whole().load(&buffers_[row][k]); }

  /// True if each row whose squares are out of range is all zeros, or has a NaN.
  HWY_NOINLINE bool are_strays_harmless(Quad squares) const {
    const std::array lanes = lanes_of(squares);
    for (int row = 0; row < kQuad; ++row) {
      if (!(lanes[row] < kLeastSquares || lanes[row] > kMostSquares)) continue;
      for (int64_t k = 0; k < block_.depth.size(); k += kLanes) {
        if (!hn::AllTrue(kFloats, at(row, k) == splat(0))) return false;
      }
    }
    return true;
  }

 private:
  const BlockScaling block_;
  int64_t first_segment_;
  int64_t skipped_;
  alignas(Vec) std::array<float, kMostScaledDepth + 2 * kLanes> buffers_[kQuad];
};

/// Writes the words of four rows, and returns their cross terms.
template <Arithmetic kArithmetic>
HWY_INLINE Quad write_words(const BlockReader& reader, Quad factors, int64_t words,
                            float* const (&outputs)[kQuad]) {
  using Word = Words<kArithmetic>;
  const int64_t words_in_rounds = words - words % kPairedRound;
  const std::array lanes = lanes_of(factors);
  Vec factor[kQuad], crosses[kQuad];
  FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) factor[i] = splat(lanes[i]), crosses[i] = splat(0);
  for (int64_t k = 0; k < words; k += kLanes) {
    const Part paired{static_cast<size_t>(std::clamp<int64_t>(words_in_rounds - k, 0, kLanes))};
    const Vec pair_starts = paired.pad(as_words(hn::LoadU(kInts, &kPairStarts[k])), splat(0));
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
      // Which two elements share a word does not matter, since rows and columns agree.
      const Vec word = Word::kAreInt16
                           ? rounded_words(reader.at(i, k), reader.at(i, k + words), factor[i])
                           : reader.at(i, k) * factor[i];
      Whole().store(word, outputs[i] + k);
      if constexpr (is_paired(kArithmetic)) {
        Word::multiply_add(crosses[i], hn::And(word, pair_starts),
                           as_words(hn::ShiftRight<32>(hn::BitCast(kPairs, word))));
      }
    }
  }
  return fold_each(crosses, [](auto a, auto b) FERRULE_INLINE { return Word::add_sums(a, b); });
}

template <Arithmetic kArithmetic>
HWY_NOINLINE bool scale_rows(const BlockScaling& block) {
  const int64_t words = words_for(kArithmetic, block.depth.size());
  const float share_of_each = 1 / static_cast<float>(block.depth.size());
  BlockReader reader(block);
  bool are_regular = true;
  for (int64_t first = 0; first < block.rows.count; first += kQuad) {
    int64_t rows[kQuad];  // the last may come more than once
    float* outputs[kQuad];
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
      rows[i] = std::min(first + i, block.rows.count - 1);
      outputs[i] = block.output.at(rows[i], 0).data;
    }
    const auto [squares, largest_square] = reader.read(rows);
    const Scales<kArithmetic, Quad> scales(squares, largest_square, share_of_each);
    if (!hn::AllTrue(kQuads, scales.are_in_range())) [[unlikely]] {
      are_regular &= reader.are_strays_harmless(squares);
    }
    const Quad crosses = write_words<kArithmetic>(reader, scales.multipliers(), words, outputs);
    const std::array row_scales = lanes_of(scales.terms());
    const std::array row_crosses = lanes_of(scales.unless_plain(crosses));
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
      outputs[i][kScaleTerm] = row_scales[i];
      outputs[i][kCrossTerm] = row_crosses[i];
    }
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
