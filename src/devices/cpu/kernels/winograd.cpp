// The transforms of Winograd's minimal filtering, F(m x m, 3 x 3), a vector of channels at a time.
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// A tile reads and writes a few pixels in each of several rows, which the hardware does not see
// coming. Fetching those of the tile this far along took 5% off a U-Net on Zen 5.
constexpr int64_t kTilesAhead = 2;

/// The transforms along one axis. They follow from `winograd_points`, in its order.
template <int kOutputs>
struct Transform;

template <>
struct Transform<2> {
  static HWY_INLINE void input(auto d, auto out) {
    const Vec d1 = d(1), d2 = d(2);
    out(0, d2 - d(0));
    out(1, d2 + d1);
    out(2, d2 - d1);
    out(3, d(3) - d1);
  }
  static HWY_INLINE void output(auto m, auto out) {
    const Vec m1 = m(1), m2 = m(2);
    out(0, m(0) + m1 + m2);
    out(1, m1 - m2 + m(3));
  }
};

template <>
struct Transform<4> {
  static constexpr float kQ = std::numbers::sqrt2_v<float>;
  static constexpr float kP = kQ / 2;

  /// x + factor * y
  static HWY_INLINE Vec plus(Vec x, float factor, Vec y) { return hn::MulAdd(splat(factor), y, x); }
  static HWY_INLINE Vec minus(Vec x, float factor, Vec y) {
    return hn::NegMulAdd(splat(factor), y, x);
  }

  static HWY_INLINE void input(auto d, auto out) {
    const Vec d1 = d(1), d2 = d(2), d3 = d(3), d4 = d(4);
    const Vec even_p = minus(d4, 2, d2), odd_p = minus(d3, 2, d1);
    const Vec even_q = minus(d4, 0.5F, d2), odd_q = minus(d3, 0.5F, d1);
    out(0, minus(d(0) + d4, 2.5F, d2));
    out(1, plus(even_p, kP, odd_p));
    out(2, minus(even_p, kP, odd_p));
    out(3, plus(even_q, kQ, odd_q));
    out(4, minus(even_q, kQ, odd_q));
    out(5, minus(d1 + d(5), 2.5F, d3));
  }
  static HWY_INLINE void output(auto m, auto out) {
    const Vec m1 = m(1), m2 = m(2), m3 = m(3), m4 = m(4);
    const Vec even_p = m1 + m2, odd_p = (m1 - m2) * splat(kP);
    const Vec even_q = m3 + m4, odd_q = (m3 - m4) * splat(kQ);
    out(0, m(0) + even_p + even_q);
    out(1, odd_p + odd_q);
    out(2, plus(even_p * splat(0.5F), 2, even_q));
    out(3, plus(plus(m(5), 0.5F, odd_p), 2, odd_q));
  }
};

/// Applies `transform` down the columns and then along the rows of a square of side `kIn`.
template <int kIn, int kOut>
HWY_INLINE void transform_square(auto transform, auto read, auto write) {
  Vec half[kOut][kIn];
  FERRULE_UNROLL for (int x = 0; x < kIn; ++x) {
    transform([&](int y) FERRULE_INLINE { return read(y * kIn + x); },
              [&](int y, Vec value) FERRULE_INLINE { half[y][x] = value; });
  }
  FERRULE_UNROLL for (int y = 0; y < kOut; ++y) {
    transform([&](int x) FERRULE_INLINE { return half[y][x]; },
              [&](int x, Vec value) FERRULE_INLINE { write(y, x, value); });
  }
}

template <int kOutputs>
HWY_NOINLINE void transform_inputs(const Rows& tiles, const Target output,
                                   const int64_t point_stride) {
  constexpr int side = kOutputs + 2;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    std::array<const float*, side * side> pixels;
    for (int i = 0; i < side * side; ++i) pixels[i] = tiles.starts[i * tiles.count + tile];
    // Beside the padding this is nonsense, which costs nothing.
    const auto address = [&](int i) { return reinterpret_cast<uintptr_t>(pixels[i]); };
    const uintptr_t lead = kTilesAhead * kOutputs * (address(side + 2) - address(side + 1));
    for_each_vector(tiles.segment_depth, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      FERRULE_UNROLL for (int i = 0; i < side * side; ++i) {
        const uintptr_t ahead = address(i) + channel * sizeof(float) + lead;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be led so far astray
        if (i % side >= 2) __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      }
      float* point = output.at(tile, channel).data;
      transform_square<side, side>(
          [](auto d, auto out) FERRULE_INLINE { Transform<kOutputs>::input(d, out); },
          [&](int i) FERRULE_INLINE { return lanes.load(pixels[i] + channel); },
          [&](int, int, Vec value) FERRULE_INLINE {
            lanes.store(value, point);
            point += point_stride;
          });
    });
  }
}

template <int kOutputs>
HWY_NOINLINE bool transform_outputs(const WinogradTile tile) {
  Vec poison = splat(0);  // infinity or NaN, times zero, is NaN
  for_each_vector(tile.channels, [&](auto lanes, int64_t channel) FERRULE_INLINE {
    const Vec bias = tile.bias != nullptr ? lanes.load(tile.bias + channel) : splat(0);
    transform_square<kOutputs + 2, kOutputs>(
        [](auto m, auto out) FERRULE_INLINE { Transform<kOutputs>::output(m, out); },
        [&](int i) FERRULE_INLINE {
          return lanes.load(tile.products.data + i * tile.products.stride + channel);
        },
        [&](int y, int x, Vec value) FERRULE_INLINE {
          if (y >= tile.extent.rows || x >= tile.extent.columns) return;
          const int64_t pixel = y * tile.image_width + x;
          __builtin_prefetch(tile.output.at(pixel + kTilesAhead * kOutputs, channel).data, 0, 2);
          poison = hn::Or(poison, value * splat(0));
          value += bias;
          if (const Source addend = tile.addend; addend.data != nullptr) {
            value += lanes.load(addend.data + pixel * addend.stride + channel);
          }
          lanes.store(clamp(value, tile.bounds.low, tile.bounds.high),
                      tile.output.at(pixel, channel).data);
        });
  });
  return hn::AllFalse(kFloats, hn::IsNaN(poison));
}

}  // namespace

void SimdKernels::winograd_inputs(int64_t m, const Rows& tiles, Target output,
                                  int64_t point_stride) const {
  (m == 4 ? transform_inputs<4> : transform_inputs<2>)(tiles, output, point_stride);
}

bool SimdKernels::winograd_outputs(int64_t m, const WinogradTile& tile) const {
  return m == 4 ? transform_outputs<4>(tile) : transform_outputs<2>(tile);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
