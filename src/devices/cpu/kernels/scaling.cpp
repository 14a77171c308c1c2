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

// Each stage goes through a group of rows before the next starts, since short rows would otherwise
// wait for their own reductions. The group stays in the first level of cache.
constexpr int64_t kGroupFloats = kQuad * (kMostScaledDepth + kLanes);
constexpr int64_t kMostGroupRows = 10 * kQuad;

/// Reads the block of a group of rows, times the factors, into buffers.
class BlockReader {
 public:
  HWY_INLINE explicit BlockReader(const BlockScaling& block)
      : block_(block),
        first_segment_(block.depth.begin / block.rows.segment_depth),
        skipped_(block.depth.begin % block.rows.segment_depth),
        pitch_(round_up(block.depth.size(), kLanes) + kLanes),
        group_size_(std::min(kGroupFloats / pitch_ / kQuad * kQuad, kMostGroupRows)) {
    for (int64_t row = 0; row < group_size_; ++row) {
      Whole().store(splat(0), &buffers_[row * pitch_ + block.depth.size()]);
    }
  }

  HWY_INLINE int64_t group_size() const { return group_size_; }

  /// Four rows from `first` on, to `slot` of the group. The last may come more than once.
  HWY_INLINE Magnitudes read(int64_t first, int64_t slot) {
    const Rows& rows = block_.rows;
    const float* const* starts = rows.starts + first_segment_ * rows.count;
    const float* factors = block_.factors + block_.depth.begin;
    const int64_t pitch = pitch_;
    float* const buffers = &buffers_[slot * pitch];
    Vec squares[kQuad], largest[kQuad];
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) squares[i] = largest[i] = splat(0);
    for (int64_t done = 0, skipped = skipped_; done < block_.depth.size(); skipped = 0) {
      const int64_t count = std::min(rows.segment_depth - skipped, block_.depth.size() - done);
      const float* sources[kQuad];
      FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
        sources[i] = starts[std::min(first + i, rows.count - 1)] + rows.offset + skipped;
      }
      for_each_vector(count, [&](auto lanes, int64_t k) FERRULE_INLINE {
        const Vec factor = lanes.load(factors + done + k);
        FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
          const Vec value = lanes.load(sources[i] + k) * factor, square = value * value;
          Whole().store(value, buffers + i * pitch + done + k);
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

  /// A vector of zeros follows the block.
  HWY_INLINE Source rows_from(int64_t slot) const { return {&buffers_[slot * pitch_], pitch_}; }

  /// True if each row whose squares are out of range is all zeros, or has a NaN.
  HWY_NOINLINE bool are_strays_harmless(Quad squares, int64_t slot) const {
    const std::array lanes = lanes_of(squares);
    for (int row = 0; row < kQuad; ++row) {
      if (!(lanes[row] < kLeastSquares || lanes[row] > kMostSquares)) continue;
      for (int64_t k = 0; k < block_.depth.size(); k += kLanes) {
        const Vec values = Whole().load(rows_from(slot).at(row, k).data);
        if (!hn::AllTrue(kFloats, values == splat(0))) return false;
      }
    }
    return true;
  }

 private:
  const BlockScaling block_;
  int64_t first_segment_;
  int64_t skipped_;
  int64_t pitch_;
  int64_t group_size_;
  alignas(Vec) std::array<float, kGroupFloats> buffers_;
};

/// Writes the words of four rows, and returns their cross terms.
template <Arithmetic kArithmetic>
HWY_INLINE Quad write_words(Source rows, const float* factors, int64_t words,
                            float* const (&outputs)[kQuad]) {
  using Word = Words<kArithmetic>;
  const int64_t words_in_rounds = words - words % kPairedRound;
  Vec factor[kQuad], crosses[kQuad];
  FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) factor[i] = splat(factors[i]),
                                                 crosses[i] = splat(0);
  for (int64_t k = 0; k < words; k += kLanes) {
    const Part paired{static_cast<size_t>(std::clamp<int64_t>(words_in_rounds - k, 0, kLanes))};
    const Vec pair_starts = paired.pad(as_words(hn::LoadU(kInts, &kPairStarts[k])), splat(0));
    FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
      // Which two elements share a word does not matter, since rows and columns agree.
      const float* row = rows.data + i * rows.stride + k;
      const Vec word = Word::kAreInt16
                           ? rounded_words(Whole().load(row), Whole().load(row + words), factor[i])
                           : Whole().load(row) * factor[i];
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
  const ScaleLimits limits = ScaleLimits::for_inputs(block.depth.size());
  BlockReader reader(block);
  bool are_regular = true;
  const int64_t last = block.rows.count - 1;
  const Target output = block.output;
  for (int64_t first = 0; first <= last; first += reader.group_size()) {
    const int64_t count = std::min(reader.group_size(), last + 1 - first);
    Magnitudes magnitudes[kMostGroupRows / kQuad];
    for (int64_t slot = 0; slot < count; slot += kQuad) {
      magnitudes[slot / kQuad] = reader.read(first + slot, slot);
    }

    std::array<float, kMostGroupRows> factors, terms, marks;
    for (int64_t slot = 0; slot < count; slot += kQuad) {
      const auto [squares, largest_square] = magnitudes[slot / kQuad];
      const Scales<kArithmetic, Quad> scales(squares, largest_square, limits);
      if (!hn::AllTrue(kQuads, scales.are_in_range())) [[unlikely]] {
        are_regular &= reader.are_strays_harmless(squares, slot);
      }
      hn::StoreU(scales.multipliers(), kQuads, &factors[slot]);
      hn::StoreU(scales.terms(), kQuads, &terms[slot]);
      hn::StoreU(scales.unless_plain(hn::Zero(kQuads)), kQuads, &marks[slot]);
    }

    for (int64_t slot = 0; slot < count; slot += kQuad) {
      float* outputs[kQuad];
      FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
        outputs[i] = output.at(std::min(first + slot + i, last), 0).data;
      }
      const std::array crosses = lanes_of(Words<kArithmetic>::add_sums(
          write_words<kArithmetic>(reader.rows_from(slot), &factors[slot], words, outputs),
          hn::LoadU(kQuads, &marks[slot])));
      FERRULE_UNROLL for (int i = 0; i < kQuad; ++i) {
        outputs[i][kScaleTerm] = terms[slot + i];
        outputs[i][kCrossTerm] = crosses[i];
      }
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
