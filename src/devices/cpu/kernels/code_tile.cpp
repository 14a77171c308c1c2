// The matrix kernel on bytes, its depthwise form, and the epilogue of both.
#include "devices/cpu/kernels/code_vectors.hpp"
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

using VnniSteps = PlainSteps<accumulate_int8_vnni>;

// Widened weights take twice the registers.
constexpr int kWidenedRows = 4;

/// Finishes the tiles of one block. They come through memory, so that there is one epilogue for all
/// arithmetics and heights.
class BlockEpilogue {
 public:
  /// `weight_sums` gives those of the vector at a column, over `depth` weights.
  HWY_INLINE BlockEpilogue(const CodeBlock& block, int64_t depth, auto weight_sums)
      : round_(block.epilogue.rounding),
        early_low_(splat(block.epilogue.early_rounding.value_or(Rounding()).low)),
        early_high_(splat(block.epilogue.early_rounding.value_or(Rounding()).high)),
        late_scale_(splat(block.epilogue.late_scale)),
        addend_scale_(splat(block.epilogue.addend_scale)),
        epilogue_(block.epilogue),
        row_sums_(block.rows.sums),
        first_row_(block.place.rows),
        first_element_(block.place.rows * epilogue_.stride + block.place.columns),
        columns_(block.columns),
        joins_rows_(columns_ == epilogue_.stride && columns_ % kLanes == 0 &&
                    row_sums_ == nullptr && epilogue_.row_scales == nullptr) {
    for (int64_t column = 0; column < columns_; column += kLanes) {
      const auto load = [&](Source terms, float otherwise) FERRULE_INLINE {
        if (terms.data == nullptr) return splat(otherwise);
        if (terms.repeats) return splat(*terms.data);
        const float* own = terms.data + block.place.columns + column;
        __builtin_prefetch(own + kTileVectors * kLanes);  // the next block's
        return load_words(own, columns_ - column);
      };
      const int64_t j = column / kLanes;
      weight_zeros_[j] = load(epilogue_.weight_zeros, 0);
      const auto centered_sums =
          as_ints(weight_sums(column, weight_zeros_[j])) -
          as_ints(weight_zeros_[j]) * hn::Set(kInts, static_cast<int32_t>(depth));
      starts_[j] = as_words(as_ints(load(epilogue_.offsets, 0)) -
                            centered_sums * hn::Set(kInts, epilogue_.input_zero));
      scales_[j] = load(epilogue_.scales, 1) * splat(epilogue_.input_scale);
      bias_[j] = load(epilogue_.bias, 0);
      late_bias_[j] = load(epilogue_.late_bias, 0);
    }
    for (int64_t own = columns_ / kLanes, j = own; joins_rows_ && j < kTileVectors; ++j) {
      for (Vec* terms : {scales_, bias_, late_bias_}) terms[j] = terms[j - own];
    }
  }

  HWY_INLINE Vec weight_zeros(int vector) const { return weight_zeros_[vector]; }

  /// It gives a whole panel of codes, with none of the rarer parts of an epilogue.
  HWY_INLINE bool is_usual() const {
    return epilogue_.type == element::u8 && columns_ == kTileVectors * kLanes &&
           row_sums_ == nullptr && epilogue_.row_scales == nullptr && epilogue_.table == nullptr;
  }

  /// Starts the sums of a tile, has `accumulate(sums)` go on, and stores them for `finish`.
  template <int kRows, int kVectors>
  HWY_INLINE void sum_tile(int64_t first_row, Vec (&stored)[kRows][kVectors],
                           auto accumulate) const {
    prefetch<kRows, kVectors>(first_row + kRows);
    Vec sums[kRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int, int j) FERRULE_INLINE { sum = starts_[j / kLanes]; });
    accumulate(sums);
    for_each_sum(sums, [&](Vec& sum, int i, int j) FERRULE_INLINE { stored[i][j / kLanes] = sum; });
  }

  /// No store changes the epilogue itself, so its terms can stay in registers.
  template <int kVectors>
  HWY_NOINLINE void finish(const Vec (*sums)[kVectors], Interval rows) const __restrict {
    if (epilogue_.type == element::u8) {
      constexpr int joined = kTileVectors / kVectors;
      for (; joins_rows_ && joined > 1 && rows.size() >= joined; rows.begin += joined) {
        Vec wide[joined * kVectors];
        std::memcpy(static_cast<void*>(wide), std::exchange(sums, sums + joined), sizeof(wide));
        finish_codes<false>(wide, rows.begin);
      }
      for (int64_t row = rows.begin; row < rows.end; ++row)
        finish_codes<false>(*sums++, row, columns_);
    } else {
      for (int64_t row = rows.begin; row < rows.end; ++row) finish_words(*sums++, row);
    }
  }

  template <bool kIsUsual, int kVectors>
  HWY_INLINE void finish_codes(const Vec (&sums)[kVectors], int64_t row,
                               int64_t columns = kVectors * kLanes) const {
    const int64_t index = first_element_ + row * epilogue_.stride;
    Vec steps[kVectors];
    scale<kIsUsual>(sums, row, steps);
    if (const auto* addend = static_cast<const uint8_t*>(epilogue_.addend)) {
      for_each_column(steps, columns, [&](Vec& x, int j, int64_t left) FERRULE_INLINE {
        x = hn::MulAdd(to_reals(load_widened(addend + index + j * kLanes, left)), addend_scale_, x);
      });
    }
    Bytes codes = round_(steps);
    if (!kIsUsual && epilogue_.table != nullptr) codes = look_up_bytes(codes, *epilogue_.table);
    store_bytes(codes, static_cast<uint8_t*>(epilogue_.output) + index, columns);
  }

 private:
  template <int kRows, int kVectors>
  HWY_INLINE void prefetch(int64_t first_row) const {
    const auto fetch = [&]<class T>(const T* matrix) FERRULE_INLINE {
      const T* row = matrix + first_element_ + first_row * epilogue_.stride;
      FERRULE_UNROLL for (int i = 0; i < kRows; ++i, row += epilogue_.stride) {
        FERRULE_UNROLL for (int j = 0; j < kVectors * kLanes; j += kCacheLine / sizeof(T)) {
          __builtin_prefetch(row + j);
        }
      }
    };
    for (const void* matrix : {static_cast<const void*>(epilogue_.output), epilogue_.addend}) {
      if (matrix == nullptr) continue;
      epilogue_.type == element::u8 ? fetch(static_cast<const uint8_t*>(matrix))
                                    : fetch(static_cast<const float*>(matrix));
    }
  }

  /// Calls `body(value, index of the vector, columns that are left)`.
  template <int kVectors>
  static HWY_INLINE void for_each_column(Vec (&values)[kVectors], int64_t columns, auto body) {
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
      body(values[j], j, j + 1 < kVectors ? kLanes : columns - j * kLanes);
    }
  }

  /// All that comes before the addend.
  template <bool kIsUsual, int kVectors>
  HWY_INLINE void scale(const Vec (&sums)[kVectors], int64_t row, Vec (&values)[kVectors]) const {
    const auto update = [&](auto value_of) FERRULE_INLINE {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) values[j] = value_of(values[j], j);
    };
    FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) values[j] = sums[j];
    if (!kIsUsual && row_sums_ != nullptr) [[unlikely]] {
      update([&](Vec x, int j) FERRULE_INLINE {
        return as_words(as_ints(x) - as_ints(weight_zeros_[j]) * hn::Set(kInts, row_sums_[row]));
      });
    }
    if (!kIsUsual && epilogue_.type == element::i32) return;
    update([](Vec x, int) FERRULE_INLINE { return to_reals(x); });
    if (!kIsUsual && epilogue_.row_scales != nullptr) [[unlikely]] {
      update([&](Vec x, int)
                 FERRULE_INLINE { return x * splat(epilogue_.row_scales[first_row_ + row]); });
    }
    update([&](Vec x, int j) FERRULE_INLINE { return hn::MulAdd(x, scales_[j], bias_[j]); });
    if (!epilogue_.early_rounding) return;
    update([&](Vec x, int j) FERRULE_INLINE {
      const Vec steps = hn::Round(at_most(at_least(x, early_low_), early_high_));
      return hn::MulAdd(steps, late_scale_, late_bias_[j]);
    });
  }

  template <int kVectors>
  HWY_INLINE void finish_words(const Vec (&sums)[kVectors], int64_t row) const {
    const int64_t index = first_element_ + row * epilogue_.stride;
    Vec values[kVectors];
    scale<false>(sums, row, values);
    if (const auto* addend = static_cast<const float*>(epilogue_.addend)) {
      for_each_column(values, columns_, [&](Vec& x, int j, int64_t left) FERRULE_INLINE {
        x += load_words(addend + index + j * kLanes, left);
      });
    }
    const Bounds bounds = epilogue_.bounds;
    if (bounds.low != -ops::kInfinity || bounds.high != ops::kInfinity) {
      FERRULE_UNROLL for (Vec& x : values) x = clamp(x, bounds.low, bounds.high);
    }
    float* const output = static_cast<float*>(epilogue_.output) + index;
    for_each_column(values, columns_, [&](Vec x, int j, int64_t left) FERRULE_INLINE {
      store_words(x, output + j * kLanes, left);
    });
  }

  Rounder round_;
  Vec early_low_;
  Vec early_high_;
  Vec late_scale_;
  Vec addend_scale_;
  Vec weight_zeros_[kTileVectors];
  Vec starts_[kTileVectors];
  Vec scales_[kTileVectors];
  Vec bias_[kTileVectors];
  Vec late_bias_[kTileVectors];
  SumEpilogue epilogue_;
  const int32_t* row_sums_;
  int64_t first_row_;
  int64_t first_element_;
  int64_t columns_;
  /// Narrow rows that follow one another are finished together, as if they were one wide one.
  bool joins_rows_;
};

template <class Steps, int kRows, int kVectors>
HWY_NOINLINE void multiply_code_tiles(const Rows& rows, const float* panel,
                                      const BlockEpilogue& epilogue, int64_t first_row,
                                      int64_t tiles, Lookahead& lookahead) {
  Lookahead ahead = lookahead;  // in registers
  for (; tiles > 0; --tiles, first_row += kRows) {
    Vec stored[kRows][kVectors];
    epilogue.sum_tile(first_row, stored, [&](auto& sums) FERRULE_INLINE {
      accumulate_tile<Steps, kRows, kVectors>(sums, rows, first_row, panel, ahead);
    });
    epilogue.finish(stored, {first_row, first_row + kRows});
  }
  lookahead = ahead;
}

/// Finishes a row of the tile before after every second word. An epilogue is mostly work for the
/// adders, which would idle while the multipliers sum.
struct OverlappedSteps {
  static constexpr int kRound = VnniSteps::kRound;

  struct Unfinished {
    const BlockEpilogue& epilogue;
    const Vec (*sums)[kTileVectors];
    Interval rows;
  };

  static HWY_INLINE void step(auto& tiles, const auto& rows, int64_t k, const float*& panel) {
    VnniSteps::step(tiles.first, rows, k, panel);
  }
  static HWY_INLINE void round(auto& tiles, const auto& rows, int64_t k, const float*& panel) {
    Unfinished& before = tiles.second;
    FERRULE_UNROLL for (int u = 0; u < kRound; ++u) {
      step(tiles, rows, k + u, panel);
      if (u % 2 == 1 && before.rows.size() > 0) {
        before.epilogue.finish_codes<true>(*before.sums++, before.rows.begin++);
      }
    }
  }
};

template <int kRows>
HWY_NOINLINE void multiply_overlapped_tiles(const Rows& rows, const float* panel,
                                            const BlockEpilogue& epilogue, int64_t first_row,
                                            int64_t tiles, Lookahead& lookahead) {
  Lookahead ahead = lookahead;
  Vec stored[2][kRows][kTileVectors];
  OverlappedSteps::Unfinished before{epilogue, nullptr, {}};
  for (; tiles > 0; --tiles, first_row += kRows) {
    epilogue.sum_tile(first_row, stored[tiles % 2], [&](auto& sums) FERRULE_INLINE {
      std::pair<decltype(sums), OverlappedSteps::Unfinished&> both{sums, before};
      accumulate_tile<OverlappedSteps, kRows, kTileVectors>(both, rows, first_row, panel, ahead);
    });
    if (before.rows.size() > 0) epilogue.finish(before.sums, before.rows);
    before.sums = stored[tiles % 2];
    before.rows = {first_row, first_row + kRows};
  }
  epilogue.finish(before.sums, before.rows);
  lookahead = ahead;
}

template <class Steps, int kMostRows>
void multiply_codes(const CodeBlock& block, const float* weights, const float* upcoming,
                    const BlockEpilogue& epilogue) {
  const CodeRows& codes = block.rows;
  const Rows rows{.starts = reinterpret_cast<const float* const*>(codes.starts),
                  .count = codes.count,
                  .segments = codes.segments,
                  .segment_depth = ceil_div(codes.segment_bytes, kWordBytes),
                  .padding = reinterpret_cast<const float*>(codes.zeros)};
  for_each_run_of_tiles<kMostRows, kTileVectors, Steps::kRound>(
      {rows.count, block.columns}, upcoming,
      [&](auto kRows, auto kVectors, int64_t first_row, int64_t tiles, Lookahead& ahead) {
        // It takes the spare registers of AVX-512, and only the tallest tiles come in long runs.
        if constexpr (std::same_as<Steps, VnniSteps> && kRegisters == 32 &&
                      kVectors == kTileVectors && kRows + 1 >= kMostRows) {
          if (epilogue.is_usual()) {
            return multiply_overlapped_tiles<kRows>(rows, weights, epilogue, first_row, tiles,
                                                    ahead);
          }
        }
        multiply_code_tiles<Steps, kRows, kVectors>(rows, weights, epilogue, first_row, tiles,
                                                    ahead);
      });
}

// Less their zero points.
HWY_INLINE Vec channel_weights(ChannelCodes weights, int64_t segment, int64_t column, int64_t left,
                               Vec zeros) {
  if (weights.data == nullptr) return splat_int(1);
  const Vec codes = load_widened(weights.data + segment * weights.stride + column, left);
  return as_words(as_ints(codes) - as_ints(zeros));
}

// A code in a word of its own is a pair of i16, of which the second is zero.
template <auto kMultiplyAdd, int kRows, int kVectors>
HWY_NOINLINE void multiply_channel_tiles(const CodeBlock& block, ChannelCodes weights,
                                         const BlockEpilogue& epilogue, int64_t first_row,
                                         int64_t tiles) {
  const CodeRows rows = block.rows;
  const int64_t first_column = block.place.columns, last = block.columns - (kVectors - 1) * kLanes;
  const auto accumulate = [&](auto& sums, int64_t row, int64_t last_count) FERRULE_INLINE {
    const uint8_t* const* starts = rows.starts + row;
    for (int64_t segment = 0; segment < rows.segments; ++segment, starts += rows.count) {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
        const int64_t column = first_column + j * kLanes;
        const int64_t left = j + 1 < kVectors ? kLanes : last_count;
        const Vec factors =
            channel_weights(weights, segment, column, left, epilogue.weight_zeros(j));
        FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
          kMultiplyAdd(sums[i][j], load_widened(starts[i] + column, left), factors);
        }
      }
    }
  };
  for (; tiles > 0; --tiles, first_row += kRows) {
    Vec stored[kRows][kVectors];
    epilogue.sum_tile(first_row, stored, [&](auto& sums) FERRULE_INLINE {
      last == kLanes ? accumulate(sums, first_row, kLanes) : accumulate(sums, first_row, last);
    });
    epilogue.finish(stored, {first_row, first_row + kRows});
  }
}

constexpr SimdCodeKernels kCodeKernels;

}  // namespace

void SimdCodeKernels::multiply_panel(const CodeBlock& block, const float* panel,
                                     const float* upcoming) const {
  const int64_t width = round_up(block.columns, kLanes);
  const BlockEpilogue epilogue(block, block.rows.segments * block.rows.segment_bytes,
                               [&](int64_t column, Vec /*zeros*/) FERRULE_INLINE {
                                 return hn::Load(kFloats, panel + kWeightSums * width + column);
                               });
  const float* weights = panel + kCodePanelHeader * width;
  if constexpr (FERRULE_HAS_AVX2) {
    if (block.has_vnni) {
      return multiply_codes<VnniSteps, kTileRows>(block, weights, upcoming, epilogue);
    }
    const std::span spans(reinterpret_cast<const uint8_t*>(panel + kWeightSpans * width),
                          width * kWordBytes);
    if (std::ranges::max(spans) <= 2 * kSmallWeight) {
      return multiply_codes<PlainSteps<accumulate_small_int8>, kTileRows>(block, weights, upcoming,
                                                                          epilogue);
    }
  }
  multiply_codes<WidenedSteps, kWidenedRows>(block, weights, upcoming, epilogue);
}

void SimdCodeKernels::multiply_channels(const CodeBlock& block, ChannelCodes weights) const {
  const BlockEpilogue epilogue(block, 0, [&](int64_t column, Vec zeros) FERRULE_INLINE {
    Vec sums = splat(0);
    for (int64_t segment = 0; segment < block.rows.segments; ++segment) {
      sums = add_ints(sums, channel_weights(weights, segment, block.place.columns + column,
                                            block.columns - column, zeros));
    }
    return sums;
  });
  // Loads bound it, so one height serves, with single rows for the rest.
  const auto run = [&]<int kRows>(int64_t first_row, int64_t tiles) {
    with_constant<kTileVectors>(ceil_div(block.columns, kLanes), [&](auto kVectors) {
      (block.has_vnni
           ? multiply_channel_tiles<accumulate_int16_vnni, kRows, kVectors>
           : multiply_channel_tiles<accumulate_int16, kRows, kVectors>)(block, weights, epilogue,
                                                                        first_row, tiles);
    });
  };
  const auto [tiles, rest] = std::div(block.rows.count, int64_t{kWidenedRows});
  run.operator()<kWidenedRows>(0, tiles);
  run.operator()<1>(tiles * kWidenedRows, rest);
}

const CodeKernels& SimdKernels::codes() const { return kCodeKernels; }

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
