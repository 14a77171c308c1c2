#pragma once

#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

// The one matrix kernel, in parts. A tile is a few rows by a few vectors of sums, in registers.
// Each arithmetic starts the sums, has `accumulate_tile` go through the depth, and finishes them.
// Depth counts words, as multiply_add.hpp has them.
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {

/// Calls `body(sum, row, first column)`.
template <int kRows, int kVectors>
HWY_INLINE void for_each_sum(Vec (&sums)[kRows][kVectors], auto body) {
  FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) body(sums[i][j], i, j * kLanes);
  }
}

/// Word `k` of a row. A row of codes may start at any byte.
HWY_INLINE Vec splat_word(const float* row, int64_t k) {
  float word = 0;
  std::memcpy(&word, static_cast<const void*>(row + k), sizeof word);
  return splat(word);
}
template <class Row>
  requires std::is_class_v<Row>
HWY_INLINE Vec splat_word(Row row, int64_t k) {
  return splat(row[k]);
}

/// Goes through the depth a word at a time, with `kMultiplyAdd(sum, input, weights)`.
template <auto kMultiplyAdd>
struct PlainSteps {
  /// The words of one turn of the loop, which amortise its own instructions.
  static constexpr int kRound = 4;

  /// Word `k` of each row, times the panel's next vectors.
  template <int kRows, int kVectors>
  static HWY_INLINE void step(Vec (&sums)[kRows][kVectors], const auto& rows, int64_t k,
                              const float*& panel) {
    Vec weights[kVectors];
    FERRULE_UNROLL for (Vec& vector : weights) {
      vector = hn::Load(kFloats, panel);
      panel += kLanes;
    }
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
      const Vec input = splat_word(rows[i], k);
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) kMultiplyAdd(sums[i][j], input, weights[j]);
    }
  }

  static HWY_INLINE void round(auto& sums, const auto& rows, int64_t k, const float*& panel) {
    FERRULE_UNROLL for (int u = 0; u < kRound; ++u) step(sums, rows, k + u, panel);
  }
};

/// Fetches the next panel towards the cache, spread over all the tiles of this one.
class Lookahead {
 public:
  /// A round reads `round_words` of the panel.
  HWY_INLINE Lookahead(const float* upcoming, int64_t round_words, int64_t tiles)
      : next_(upcoming),
        step_(std::min(ceil_div(round_words, tiles * lines_for(round_words)), kLineFloats)) {}

  template <int64_t kRoundWords>
  HWY_INLINE void fetch() {
    constexpr int64_t lines = lines_for(kRoundWords);
    FERRULE_UNROLL for (int i = 0; i < lines; ++i, next_ += step_) {
      __builtin_prefetch(next_, 0, 2);
    }
  }

 private:
  // Enough for two tiles to fetch all of it.
  static constexpr int64_t lines_for(int64_t round_words) {
    return ceil_div(round_words, 2 * kLineFloats);
  }

  const float* next_;
  int64_t step_;
};

/// Adds the products of these words of `rows`, and moves `panel` past them. Only the first
/// `words_in_rounds` may go by whole rounds.
template <class Steps, int kVectors>
HWY_INLINE void accumulate_words(auto& sums, const auto& rows, Interval words,
                                 int64_t words_in_rounds, const float*& panel, Lookahead& ahead) {
  int64_t k = words.begin;
  for (const int64_t last = k + words_in_rounds - Steps::kRound; k <= last; k += Steps::kRound) {
    ahead.fetch<Steps::kRound * kVectors * kLanes>();
    Steps::round(sums, rows, k, panel);
  }
  for (; k < words.end; ++k) Steps::step(sums, rows, k, panel);
}

/// Adds the products of all the segments of `kRows` rows.
template <class Steps, int kRows, int kVectors>
HWY_INLINE void accumulate_tile(auto& sums, const Rows& rows, int64_t first_row, const float* panel,
                                Lookahead& ahead) {
  const float* const* starts = rows.starts + first_row;
  for (int64_t segment = rows.segments; segment > 0; --segment, starts += rows.count) {
    const float* inputs[kRows];
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) inputs[i] = starts[i];
    if (inputs[0] == rows.padding) [[unlikely]] {
      bool is_padding = true;
      FERRULE_UNROLL for (int i = 1; i < kRows; ++i) is_padding &= inputs[i] == inputs[0];
      if (is_padding) {
        panel += rows.segment_depth * kVectors * kLanes;
        continue;
      }
    }
    accumulate_words<Steps, kVectors>(sums, inputs, {rows.offset, rows.offset + rows.segment_depth},
                                      rows.segment_depth, panel, ahead);
  }
}

/// Calls `body(height, vectors, first row, tiles, lookahead)`, with the first two as constants, for
/// the one or two runs of tiles that cover a panel's results.
template <int kMostRows, int kMostVectors, int kRound>
HWY_INLINE void for_each_run_of_tiles(Extent extent, const float* upcoming, auto body) {
  // Tiles of nearly equal height: a last one of a row or two would wait on its own few sums.
  const int64_t tiles = ceil_div(extent.rows, kMostRows);
  const int64_t height = ceil_div(extent.rows, tiles);
  const int64_t shorter_tiles = tiles * height - extent.rows;
  const int64_t vectors = ceil_div(extent.columns, kLanes);
  Lookahead ahead(upcoming, kRound * vectors * kLanes, tiles);
  const auto run = [&](int64_t first_row, int64_t rows, int64_t count) {
    with_constant<kMostRows>(rows, [&](auto kRows) {
      with_constant<kMostVectors>(
          vectors, [&](auto kVectors) { body(kRows, kVectors, first_row, count, ahead); });
    });
  };
  run(0, height, tiles - shorter_tiles);
  if (shorter_tiles > 0) run((tiles - shorter_tiles) * height, height - 1, shorter_tiles);
}

/// A panel's biases, padded to whole vectors. They are zeros if it has none.
struct PanelBias {
  HWY_INLINE explicit PanelBias(const PanelProduct& product) {
    if (product.bias == nullptr) return;
    for_each_vector(product.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      Whole().store(lanes.load(product.bias + column), &values[column]);
    });
  }
  HWY_INLINE Vec at(int64_t column) const { return hn::Load(kFloats, &values[column]); }

  alignas(Vec) std::array<float, kTileVectors * kLanes> values{};
};

/// A panel's results are a line or so from each row, which the hardware does not see coming.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_results(const PanelProduct& p, int64_t first_row) {
  const auto prefetch = [&](Source matrix) FERRULE_INLINE {
    const float* row = matrix.data + first_row * matrix.stride;
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i, row += matrix.stride) {
      FERRULE_UNROLL for (int j = 0; j < kVectors * kLanes; j += kLineFloats) {
        __builtin_prefetch(row + j);
      }
    }
  };
  if (!p.is_cached) prefetch(p.output);
  if (p.addend.data != nullptr) prefetch(p.addend);
}

/// A last panel whose columns do not fill its vectors comes this slower way.
void store_ragged(const PanelProduct& p, int64_t first_row, Source sums, int64_t rows);

/// Adds the addend to floats that have had their bias, and bounds and stores them.
template <int kRows, int kVectors>
HWY_INLINE void store_tile(const PanelProduct& p, int64_t first_row, Vec (&sums)[kRows][kVectors]) {
  const auto store_to = [&](Target target) FERRULE_INLINE {
    for_each_sum(sums, [&](Vec& sum, int i, int j)
                           FERRULE_INLINE { Whole().store(sum, target.at(i, j).data); });
  };
  if (p.columns != kVectors * kLanes) [[unlikely]] {
    std::array<float, kRows * kVectors * kLanes> buffer;
    store_to({buffer.data(), kVectors * kLanes});
    return store_ragged(p, first_row, {buffer.data(), kVectors * kLanes}, kRows);
  }
  if (p.addend.data != nullptr) {
    const float* addend = p.addend.data + first_row * p.addend.stride;
    for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE {
      sum += Whole().load(addend + i * p.addend.stride + j);
    });
  }
  if (p.bounds.low != -ops::kInfinity) {
    for_each_sum(
        sums, [&](Vec& sum, int, int) FERRULE_INLINE { sum = at_least(sum, splat(p.bounds.low)); });
  }
  if (p.bounds.high != ops::kInfinity) {
    for_each_sum(
        sums, [&](Vec& sum, int, int) FERRULE_INLINE { sum = at_most(sum, splat(p.bounds.high)); });
  }
  store_to(p.output.at(first_row, 0));
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
