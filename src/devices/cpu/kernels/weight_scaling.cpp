// Scales columns of weights into panels, for the arithmetics of scaled.hpp. Each has a lane.
#include "devices/cpu/kernels/scaled_words.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// Weights are scaled at this many times their size, which keeps the squares of a nearly dead
// column within range. They have been divided by their factors, so none is large.
constexpr float kWeightHeadroom = 0x1p35F;

constexpr hn::Repartition<double, Floats> kDoubles;
using Doubles = hn::Vec<decltype(kDoubles)>;

HWY_INLINE void add_products(Vec a, Vec b, Doubles& lower, Doubles& upper) {
  constexpr hn::Half<Floats> half;
  lower = hn::MulAdd(hn::PromoteTo(kDoubles, hn::LowerHalf(half, a)),
                     hn::PromoteTo(kDoubles, hn::LowerHalf(half, b)), lower);
  upper = hn::MulAdd(hn::PromoteTo(kDoubles, hn::UpperHalf(half, a)),
                     hn::PromoteTo(kDoubles, hn::UpperHalf(half, b)), upper);
}

HWY_INLINE void add_squares(Vec x, Doubles& lower, Doubles& upper) {
  add_products(x, x, lower, upper);
}

// Floats are summed in doubles, since this error would be in every result of its column.
template <Arithmetic kArithmetic>
HWY_INLINE Vec cross_terms(Source words, int64_t count) {
  Vec sums = splat(0);
  Doubles lower = hn::Zero(kDoubles), upper = lower;
  for (int64_t k = 0; is_paired(kArithmetic) && k + kPairedRound <= count; k += kPairedRound) {
    for (const int64_t first : {k, k + 2}) {
      const Vec a = Whole().load(words.at(first, 0).data);
      const Vec b = Whole().load(words.at(first + 1, 0).data);
      is_int16(kArithmetic) ? Words<kArithmetic>::multiply_add(sums, a, b)
                            : add_products(a, b, lower, upper);
    }
  }
  constexpr hn::Half<Floats> half;
  return is_int16(kArithmetic)
             ? sums
             : hn::Combine(kFloats, hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
}

template <Arithmetic kArithmetic>
HWY_NOINLINE bool scale_vector_of_columns(const ColumnScaling& block, int64_t column) {
  const int64_t depth = block.extent.rows, words = words_for(kArithmetic, depth);
  const Part lanes{static_cast<size_t>(std::min(kLanes, block.extent.columns - column))};
  const Source weights = block.weights.at(0, column);
  const Target output = block.output.at(0, column);
  const float* inverses = block.inverses;
  const float* factors = block.factors;

  Vec given[kMostScaledDepth];
  const auto value_at = [&](int64_t k) FERRULE_INLINE {
    return given[k] * splat(kWeightHeadroom) * splat(inverses[k]);
  };
  Vec squares = splat(0), largest = squares;
  for (int64_t k = 0; k < depth; ++k) {
    given[k] = lanes.load(weights.at(k, 0).data);
    // The hardware does not follow a column. On Zen 5 this saves a third of the loop.
    __builtin_prefetch(weights.at(k, 2 * kLineFloats).data, 0, 1);
    const Vec square = value_at(k) * value_at(k);
    squares += square;
    largest = hn::Max(largest, square);
  }

  const Scales<kArithmetic, Vec> scales(squares, largest, ScaleLimits::for_weights(depth));
  const Vec multiplier = scales.multipliers(), term = scales.terms() * splat(1 / kWeightHeadroom);
  Vec changed_bits = splat(0);
  for (int64_t k = 0; k < words; ++k) {
    if constexpr (is_int16(kArithmetic)) {
      const Vec other = k + words < depth ? value_at(k + words) : splat(0);
      Whole().store(rounded_words(value_at(k), other, multiplier), output.at(k, 0).data);
    } else {
      const Vec word = value_at(k) * multiplier;
      Whole().store(word, output.at(k, 0).data);
      changed_bits = hn::Or(changed_bits, hn::Xor(word * term * splat(factors[k]), given[k]));
    }
  }
  Whole().store(term, output.at(kScaleTerm, 0).data);
  Whole().store(scales.unless_plain(cross_terms<kArithmetic>(output, words)),
                output.at(kCrossTerm, 0).data);
  return !is_int16(kArithmetic) && hn::AllTrue(kInts, as_ints(changed_bits) == hn::Zero(kInts));
}

}  // namespace

bool SimdScaledKernels::scale_columns(const ColumnScaling& block) const {
  bool is_exact = true;
  for (int64_t column = 0; column < block.extent.columns; column += kLanes) {
    is_exact &= with_arithmetic(block.arithmetic, [&](auto kArithmetic) {
      return scale_vector_of_columns<kArithmetic>(block, column);
    });
  }
  return is_exact;
}

void SimdScaledKernels::add_squares_of_rows(Source x, Extent extent, double* sums) const {
  for (int64_t row = 0; row < extent.rows; ++row) {
    Doubles lower = hn::Zero(kDoubles), upper = lower;
    for_each_vector(extent.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      add_squares(lanes.load(x.at(row, column).data), lower, upper);
    });
    sums[row] += hn::GetLane(hn::SumOfLanes(kDoubles, lower + upper));
  }
}

void SimdScaledKernels::add_squares_of_columns(Source x, Extent extent, double* sums) const {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for_each_vector(extent.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      double* own = sums + column;
      Doubles lower = hn::LoadU(kDoubles, own), upper = hn::LoadU(kDoubles, own + kLanes / 2);
      add_squares(lanes.load(x.at(row, column).data), lower, upper);
      hn::StoreU(lower, kDoubles, own);
      hn::StoreU(upper, kDoubles, own + kLanes / 2);
    });
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
