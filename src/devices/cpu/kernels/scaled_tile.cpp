// The matrix kernel on scaled rows and columns.
#include "devices/cpu/kernels/scaled_words.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

template <Arithmetic kArithmetic, int kRows>
struct Tile {
  using Word = Words<kArithmetic>;
  // A row or two wait for the weights whatever they do, and plain steps round less.
  static constexpr bool kPairs = is_paired(kArithmetic) && kRows > 2;
  using Steps = std::conditional_t<kPairs, PairedSteps<Word>, PlainSteps<Word::multiply_add>>;

  template <int kVectors>
  static HWY_NOINLINE void multiply(const PanelProduct& p, const PanelBias& bias, int64_t first_row,
                                    int64_t tiles, Lookahead& lookahead) {
    constexpr int64_t width = kVectors * kLanes;
    const float* const first_words = p.panel + kTermWords * width;
    const auto column_term = [&](Terms term, int column) FERRULE_INLINE {
      return hn::Load(kFloats, first_words + term * width + column);
    };
    const int64_t depth = p.rows.segment_depth;
    float column_crosses = 0;
    FERRULE_UNROLL for (int j = 0; j < width; j += kLanes) {
      if (!hn::AllFalse(kFloats, hn::IsNaN(column_term(kCrossTerm, j)))) column_crosses = NAN;
    }
    Lookahead ahead = lookahead;  // in registers
    for (; tiles > 0; --tiles, first_row += kRows) {
      const float* rows[kRows];
      float crosses = column_crosses;
      FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
        rows[i] = p.rows.starts[first_row + i] + p.rows.offset;
        crosses += rows[i][kCrossTerm];
      }
      const bool is_plain = kPairs && !Word::kAreInt16 && std::isnan(crosses);
      Vec sums[kRows][kVectors];
      for_each_sum(sums, [&](Vec& sum, int, int) FERRULE_INLINE { sum = splat(0); });
      if (kPairs && !is_plain) [[likely]] {
        for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
          sum = Word::subtract_sums(Word::subtract_sums(splat(0), column_term(kCrossTerm, j)),
                                    splat(rows[i][kCrossTerm]));
        });
      }
      prefetch_results<kRows, kVectors>(p, first_row + kRows);
      const float* panel = first_words;
      accumulate_words<Steps, kVectors>(sums, rows, {0, depth}, is_plain ? 0 : depth, panel, ahead);
      for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
        sum = hn::MulAdd(Word::to_floats(sum) * column_term(kScaleTerm, j),
                         splat(rows[i][kScaleTerm]), bias.at(j));
      });
      store_tile(p, first_row, sums);
    }
    lookahead = ahead;
  }
};

template <Arithmetic kArithmetic>
HWY_NOINLINE void multiply_scaled(const PanelProduct& product) {
  constexpr int most_rows = is_paired(kArithmetic) ? kPairedRows : kTileRows;
  constexpr int most_vectors = is_paired(kArithmetic) ? kPairedVectors : kTileVectors;
  const PanelBias bias(product);
  for_each_run_of_tiles<most_rows, most_vectors, Tile<kArithmetic, most_rows>::Steps::kRound>(
      {product.rows.count, product.columns}, product.upcoming,
      [&](auto kRows, auto kVectors, int64_t first_row, int64_t tiles, Lookahead& ahead) {
        Tile<kArithmetic, kRows>::template multiply<kVectors>(product, bias, first_row, tiles,
                                                              ahead);
      });
}

constexpr SimdScaledKernels kScaledKernels;

}  // namespace

void SimdScaledKernels::multiply_panel(Arithmetic arithmetic, const PanelProduct& product) const {
  with_arithmetic(arithmetic, [&](auto kArithmetic) { multiply_scaled<kArithmetic>(product); });
}

const ScaledKernels& SimdKernels::scaled() const { return kScaledKernels; }

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
