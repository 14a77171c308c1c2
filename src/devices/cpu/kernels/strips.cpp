#include "devices/cpu/kernels/strips.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// It divides a strip, and so the usual widths of heads.
constexpr int kStripRows = std::max<int>(kLanes / 2, 4);

struct StripRow {
  const float* first;

  HWY_INLINE float operator[](int64_t word) const { return first[word * kLanes]; }
};

template <Arithmetic kArithmetic, int kVectors>
HWY_NOINLINE void multiply_strip_tiles(const StripProduct p) {
  using Word = Words<kArithmetic>;
  using Steps =
      std::conditional_t<is_paired(kArithmetic), PairedSteps<Word>, PlainSteps<Word::multiply_add>>;
  constexpr bool is_scaled = kArithmetic != Arithmetic::f32;
  constexpr int64_t width = kVectors * kLanes;
  const auto column_term = [&](Terms term, int column) FERRULE_INLINE {
    return Whole().load(p.panel + term * width + column);
  };
  for (int64_t row = 0; row < p.rows; row += kStripRows) {
    const float* first = p.strips.data + row / kLanes * p.strips.stride + row % kLanes;
    StripRow rows[kStripRows];
    FERRULE_UNROLL for (int i = 0; i < kStripRows; ++i) rows[i] = {first + i};
    Vec sums[kStripRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int, int) FERRULE_INLINE { sum = splat(0); });
    const float* panel = p.panel;
    int64_t k = 0;
    if (kArithmetic != Arithmetic::paired_f32 || p.may_pair) {
      if constexpr (is_paired(kArithmetic)) {
        for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
          sum = Word::subtract_sums(Word::subtract_sums(splat(0), column_term(kCrossTerm, j)),
                                    splat(rows[i][kCrossTerm]));
        });
      }
      for (; k + Steps::kRound <= p.words; k += Steps::kRound) Steps::round(sums, rows, k, panel);
    }
    for (; k < p.words; ++k) Steps::step(sums, rows, k, panel);

    float* output = p.output + row * width;
    const auto store = [&](auto finish) FERRULE_INLINE {
      for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
        if constexpr (is_scaled) sum = Word::to_floats(sum) * splat(rows[i][kScaleTerm]);
        Whole().store(finish(sum, output + i * width + j, j), output + i * width + j);
      });
    };
    if (p.kept == nullptr) {
      store([&](Vec sum, const float* /*old*/, int j)
                FERRULE_INLINE { return is_scaled ? sum * column_term(kScaleTerm, j) : sum; });
    } else {
      store([&](Vec sum, const float* old, int j) FERRULE_INLINE {
        return hn::MulAdd(sum, column_term(kScaleTerm, j),
                          Whole().load(old) * Whole().load(p.kept + j));
      });
    }
  }
}

// Dealing out even and odd elements once for each bit of an index swaps rows and columns.
HWY_INLINE void transpose_square(Vec (&square)[kLanes]) {
  FERRULE_UNROLL for (int64_t size = 1; size < kLanes; size *= 2) {
    Vec dealt[kLanes];
    FERRULE_UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      dealt[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      dealt[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) square[i] = dealt[i];
  }
}

}  // namespace

void multiply_strips(Arithmetic arithmetic, const StripProduct& product) {
  const auto multiply = [&](auto kArithmetic) {
    with_constant<strip_panel_vectors(kArithmetic)>(product.vectors, [&](auto kVectors) {
      multiply_strip_tiles<decltype(kArithmetic)::value, kVectors>(product);
    });
  };
  if (arithmetic != Arithmetic::f32) return with_arithmetic(arithmetic, multiply);
  multiply(std::integral_constant<Arithmetic, Arithmetic::f32>());
}

void rows_to_columns(Source rows, Extent extent, float factor, Target columns) {
  for_each_vector(extent.columns, [&](auto lanes, int64_t k) FERRULE_INLINE {
    Vec square[kLanes];
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
      square[i] =
          i < extent.rows ? lanes.load(rows.data + i * rows.stride + k) * splat(factor) : splat(0);
    }
    transpose_square(square);
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
      Whole().store(square[i], columns.at(k + i, 0).data);
    }
  });
}

void columns_to_rows(Source columns, Extent extent, const float* factors, Target rows) {
  const Vec factor = Whole().load(factors);
  for_each_vector(extent.columns, [&](auto lanes, int64_t k) FERRULE_INLINE {
    Vec square[kLanes];
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
      square[i] = Whole().load(columns.data + (k + i) * columns.stride) * factor;
    }
    transpose_square(square);
    FERRULE_UNROLL for (int i = 0; i < kLanes; ++i) {
      if (i < extent.rows) lanes.store(square[i], rows.at(i, k).data);
    }
  });
}

float scale_columns(Arithmetic arithmetic, Target columns, int64_t depth, Partner partner) {
  if (arithmetic == Arithmetic::f32) return 0;
  const auto at = [&](int64_t k) FERRULE_INLINE { return Whole().load(columns.at(k, 0).data); };
  Vec squares = splat(0), largest = squares, sum = squares, sum_of_sizes = squares;
  for (int64_t k = 0; k < depth; k += 2) {
    squares += hn::MulAdd(at(k), at(k), at(k + 1) * at(k + 1));
    largest = hn::Max(largest, hn::Max(hn::Abs(at(k)), hn::Abs(at(k + 1))));
    if (partner != Partner::weights || !is_int16(arithmetic)) continue;
    sum += at(k) + at(k + 1);
    sum_of_sizes += hn::Abs(at(k)) + hn::Abs(at(k + 1));
  }
  const Vec norm = hn::Sqrt(squares);
  // By Cauchy and Schwarz, two norms of 2^15.5 keep a product within an i32. Weights do their worst
  // by picking the elements of one sign. Both limits are less what rounding each element can add,
  // and less the sums' own error.
  const auto count = static_cast<float>(depth);
  const Vec share_of_limit =
      partner == Partner::scaled
          ? norm * splat(1 / (46340 - std::sqrt(count) / 2 - 2))
          : (sum_of_sizes + hn::Abs(sum)) * splat(0.5F / (0x1p31F / kMostElement - count / 2 - 4));
  const Vec exponent_bits = splat(ops::kInfinity);
  const Vec scale = is_int16(arithmetic)
                        ? hn::Max(share_of_limit, largest * splat(1 / kMostElement))
                        : hn::And(norm, exponent_bits);
  Whole().store(scale, columns.at(kScaleTerm, 0).data);

  const auto is_zero = largest == splat(0);
  const Vec factor = hn::IfThenZeroElse(is_zero, splat(1) / scale);
  if (is_int16(arithmetic)) {
    for (int64_t k = 0; k < depth; k += 2) {
      Whole().store(rounded_words(at(k), at(k + 1), factor), columns.at(k / 2, 0).data);
    }
  } else {
    for (int64_t k = 0; k < depth; ++k) Whole().store(at(k) * factor, columns.at(k, 0).data);
  }
  const auto is_regular =
      hn::And(squares <= splat(kMostSquares), hn::Or(squares >= splat(kLeastSquares), is_zero));
  return hn::AllTrue(kFloats, is_regular) ? hn::GetLane(hn::MaxOfLanes(kFloats, norm))
                                          : ops::kInfinity;
}

void set_cross_terms(Arithmetic arithmetic, Target columns, int64_t words) {
  if (!is_paired(arithmetic)) return;
  const auto at = [&](int64_t k) FERRULE_INLINE { return Whole().load(columns.at(k, 0).data); };
  with_arithmetic(arithmetic, [&](auto kArithmetic) FERRULE_INLINE {
    using Word = Words<kArithmetic>;
    Vec first = splat(0), second = first;
    for (int64_t k = 0; k + kPairedRound <= words; k += kPairedRound) {
      Word::multiply_add(first, at(k), at(k + 1));
      Word::multiply_add(second, at(k + 2), at(k + 3));
    }
    Whole().store(Word::add_sums(first, second), columns.at(kCrossTerm, 0).data);
  });
}

bool are_columns_even(Source columns, int64_t depth) {
  // Half of the elements have to be at least this share of the norm. In a normal distribution of
  // 128, seven in eight are.
  const Vec least = splat(1.0F / 64);
  Vec large = splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    large += hn::IfThenElseZero(hn::Abs(Whole().load(columns.at(k, 0).data)) >= least, splat(2));
  }
  const auto is_zero = Whole().load(columns.at(kScaleTerm, 0).data) == splat(0);
  return hn::AllTrue(kFloats, hn::Or(large >= splat(static_cast<float>(depth)), is_zero));
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
