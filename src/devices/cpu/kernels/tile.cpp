// The matrix kernel in plain f32.
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

using FloatSteps = PlainSteps<accumulate>;

// Two multipliers with a latency of four cycles need eight sums to stay busy.
constexpr int kRowsOfOneVector = 9;

/// One row has too few sums to hide the latency of a multiply-add, so its depth is dealt out.
struct DealtSteps {
  static constexpr int kRound = FloatSteps::kRound;

  static HWY_INLINE void step(auto& chains, const auto& row, int64_t k, const float*& panel) {
    FloatSteps::step(chains[0], row, k, panel);
  }
  static HWY_INLINE void round(auto& chains, const auto& row, int64_t k, const float*& panel) {
    FERRULE_UNROLL for (int u = 0; u < kRound; ++u) FloatSteps::step(chains[u], row, k + u, panel);
  }
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, const PanelBias& bias, int64_t first_row,
                                 int64_t tiles, Lookahead& lookahead) {
  Lookahead ahead = lookahead;  // in registers
  for (; tiles > 0; --tiles, first_row += kRows) {
    Vec sums[kRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int, int j) FERRULE_INLINE { sum = bias.at(j); });
    prefetch_results<kRows, kVectors>(p, first_row + 2 * kRows);
    if constexpr (kRows > 1) {
      accumulate_tile<FloatSteps, kRows, kVectors>(sums, p.rows, first_row, p.panel, ahead);
    } else {
      Vec chains[DealtSteps::kRound][1][kVectors];
      FERRULE_UNROLL for (auto& chain : chains) {
        for_each_sum(chain, [](Vec& sum, int, int) FERRULE_INLINE { sum = splat(0); });
      }
      accumulate_tile<DealtSteps, 1, kVectors>(chains, p.rows, first_row, p.panel, ahead);
      FERRULE_UNROLL for (auto& chain : chains) {
        FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) sums[0][j] += chain[0][j];
      }
    }
    store_tile(p, first_row, sums);
  }
  lookahead = ahead;
}

}  // namespace

void store_ragged(const PanelProduct& p, int64_t first_row, Source sums, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* addend = p.addend.at(first_row + row, 0).data;
    for_each_vector(p.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      Vec value = Whole().load(sums.at(row, column).data);
      if (addend != nullptr) value += lanes.load(addend + column);
      lanes.store(clamp(value, p.bounds.low, p.bounds.high),
                  p.output.at(first_row + row, column).data);
    });
  }
}

void SimdKernels::multiply_panel(const PanelProduct& product) const {
  const PanelBias bias(product);
  const Extent extent{product.rows.count, product.columns};
  const auto run = [&](auto kRows, auto kVectors, int64_t first_row, int64_t tiles,
                       Lookahead& ahead) {
    multiply_tiles<kRows, kVectors>(product, bias, first_row, tiles, ahead);
  };
  constexpr int round = FloatSteps::kRound;
  product.columns <= kLanes
      ? for_each_run_of_tiles<kRowsOfOneVector, 1, round>(extent, product.upcoming, run)
      : for_each_run_of_tiles<kTileRows, kTileVectors, round>(extent, product.upcoming, run);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
