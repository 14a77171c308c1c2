// The matrix kernel on packed panels. MatMul, convolution and attention all end here.
#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

/// The arithmetic of a tile: what one step of depth multiplies, and how sums become floats.
struct PlainF32 {
  using Sum = Vec;
  static HWY_INLINE Sum start(const float* bias) { return hn::Load(kFloats, bias); }
  static HWY_INLINE Vec weights(const float* panel) { return hn::Load(kFloats, panel); }
  static HWY_INLINE void step(Sum& sum, float x, Vec w) { accumulate(sum, splat(x), w); }
  static HWY_INLINE Vec finish(Sum sum) { return sum; }
};

// Amortises the loop's own instructions.
constexpr int64_t kDepthUnroll = 4;

// For each unrolled round: enough for four tiles to fetch all of the next panel.
constexpr int64_t prefetches_for(int64_t vectors) {
  return ceil_div(vectors * kLanes, kLineFloats);
}

// A last panel whose columns do not fill its vectors comes this slower way.
HWY_NOINLINE void store_ragged(const PanelProduct& p, int64_t first_row, Source sums,
                               int64_t rows) {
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

template <int kRows, int kVectors>
HWY_INLINE void store_tile(const PanelProduct& p, int64_t first_row, Vec (&sums)[kRows][kVectors]) {
  const auto each = [&](auto body) FERRULE_INLINE {
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) body(sums[i][j], i, j * kLanes);
    }
  };
  const auto store_to = [&](Target target) FERRULE_INLINE {
    each([&](Vec& sum, int i, int j) FERRULE_INLINE { Whole().store(sum, target.at(i, j).data); });
  };
  if (p.columns != kVectors * kLanes) [[unlikely]] {
    std::array<float, kRows * kVectors * kLanes> buffer;
    store_to({buffer.data(), kVectors * kLanes});
    return store_ragged(p, first_row, {buffer.data(), kVectors * kLanes}, kRows);
  }
  if (p.addend.data != nullptr) {
    const float* addend = p.addend.data + first_row * p.addend.stride;
    each([&](Vec& sum, int i, int j)
             FERRULE_INLINE { sum += Whole().load(addend + i * p.addend.stride + j); });
  }
  if (p.bounds.low != -ops::kInfinity) {
    each([&](Vec& sum, int, int) FERRULE_INLINE { sum = at_least(sum, splat(p.bounds.low)); });
  }
  if (p.bounds.high != ops::kInfinity) {
    each([&](Vec& sum, int, int) FERRULE_INLINE { sum = at_most(sum, splat(p.bounds.high)); });
  }
  store_to(p.output.at(first_row, 0));
}

// A panel's results are a line or so from each row, which the hardware does not see coming.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_tile(Source matrix, int64_t first_row) {
  const float* row = matrix.data + first_row * matrix.stride;
  FERRULE_UNROLL for (int i = 0; i < kRows; ++i, row += matrix.stride) {
    FERRULE_UNROLL for (int j = 0; j < kVectors * kLanes; j += kLineFloats)
        __builtin_prefetch(row + j);
  }
}

template <int kRows>
HWY_INLINE bool are_all_equal(const float* (&starts)[kRows]) {
  bool are_equal = true;
  FERRULE_UNROLL for (int i = 1; i < kRows; ++i) are_equal &= starts[i] == starts[0];
  return are_equal;
}

/// Computes `tiles` tiles of this height, from `first_row` down.
template <class Arithmetic, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const PanelProduct& p, const float* bias, int64_t first_row,
                                 int64_t tiles, const float*& upcoming, int64_t upcoming_step) {
  constexpr int64_t prefetches = prefetches_for(kVectors);
  // One row has too few sums to hide the latency of a multiply-add, so its depth is dealt out.
  constexpr int chains = kRows == 1 ? kDepthUnroll : 1;
  const Rows& rows = p.rows;
  const float* ahead = upcoming;
  for (; tiles > 0; --tiles, first_row += kRows) {
    typename Arithmetic::Sum sums[kRows][kVectors];
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = Arithmetic::start(bias + j * kLanes);
      }
    }
    typename Arithmetic::Sum side_sums[chains][kVectors];
    FERRULE_UNROLL for (int u = 1; u < chains; ++u) {
      FERRULE_UNROLL for (auto& sum : side_sums[u]) sum = splat(0);
    }
    prefetch_tile<kRows, kVectors>(p.output, first_row + 2 * kRows);
    if (p.addend.data != nullptr) prefetch_tile<kRows, kVectors>(p.addend, first_row + 2 * kRows);
    const float* panel = p.panel;
    const float* const* starts = rows.starts + first_row;
    for (int64_t segment = rows.segments; segment > 0; --segment, starts += rows.count) {
      const float* x[kRows];
      FERRULE_UNROLL for (int i = 0; i < kRows; ++i) x[i] = starts[i];
      if (x[0] == rows.padding && are_all_equal(x)) [[unlikely]] {
        panel += rows.segment_depth * kVectors * kLanes;
        continue;
      }
      const auto step = [&](int64_t k, int chain) FERRULE_INLINE {
        Vec weights[kVectors];
        FERRULE_UNROLL for (Vec& vector : weights) {
          vector = Arithmetic::weights(panel);
          panel += kLanes;
        }
        FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
          FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) {
            Arithmetic::step(chain == 0 ? sums[i][j] : side_sums[chain][j], x[i][k], weights[j]);
          }
        }
      };
      int64_t k = rows.offset;
      const int64_t end = k + rows.segment_depth;
      for (; k + kDepthUnroll <= end; k += kDepthUnroll) {
        FERRULE_UNROLL for (int i = 0; i < prefetches; ++i, ahead += upcoming_step) {
          __builtin_prefetch(ahead, 0, 2);
        }
        FERRULE_UNROLL for (int u = 0; u < kDepthUnroll; ++u) step(k + u, u % chains);
      }
      for (; k < end; ++k) step(k, 0);
    }
    FERRULE_UNROLL for (int u = 1; u < chains; ++u) {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) sums[0][j] += side_sums[u][j];
    }
    Vec results[kRows][kVectors];
    FERRULE_UNROLL for (int i = 0; i < kRows; ++i) {
      FERRULE_UNROLL for (int j = 0; j < kVectors; ++j) results[i][j] =
          Arithmetic::finish(sums[i][j]);
    }
    store_tile(p, first_row, results);
  }
  upcoming = ahead;
}

}  // namespace

void SimdKernels::multiply_panel(const PanelProduct& product) const {
  alignas(Vec) std::array<float, kTileVectors * kLanes> bias{};
  if (product.bias != nullptr) {
    for_each_vector(product.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      Whole().store(lanes.load(product.bias + column), &bias[column]);
    });
  }
  // Tiles of nearly equal height: a last one of a row or two would wait on its own few sums.
  const int64_t tiles = ceil_div(product.rows.count, kTileRows);
  const int64_t height = ceil_div(product.rows.count, tiles);
  const int64_t shorter_tiles = tiles * height - product.rows.count;
  const int64_t vectors = ceil_div(product.columns, kLanes);
  // The prefetches are spread over all the tiles, at no more than a line each.
  const float* upcoming = product.upcoming;
  const int64_t upcoming_step = std::min(
      ceil_div(kDepthUnroll * vectors * kLanes, tiles * prefetches_for(vectors)), kLineFloats);

  const auto multiply = [&](int64_t first_row, int64_t rows, int64_t count) {
    with_constant<kTileRows>(rows, [&](auto kRows) {
      with_constant<kTileVectors>(vectors, [&](auto kVectors) {
        multiply_tiles<PlainF32, kRows, kVectors>(product, bias.data(), first_row, count, upcoming,
                                                  upcoming_step);
      });
    });
  };
  multiply(0, height, tiles - shorter_tiles);
  if (shorter_tiles > 0) multiply((tiles - shorter_tiles) * height, height - 1, shorter_tiles);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
