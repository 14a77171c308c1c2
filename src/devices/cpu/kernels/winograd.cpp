// The transforms of Winograd's minimal filtering, a vector of channels at a time.
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// A tile reads and writes a few pixels in each of several rows, which the hardware does not see
// coming. Fetching those of the tile this far along took 5% off a U-Net on Zen 5.
constexpr int64_t kTilesAhead = 2;

/// x + factor * y
HWY_INLINE Vec plus(Vec x, float factor, Vec y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Vec minus(Vec x, float factor, Vec y) { return hn::NegMulAdd(splat(factor), y, x); }

/// The transforms along one axis. They follow from `WinogradForm::points`, in its order.
template <int kSide, int kOutputs>
struct Transform;

template <>
struct Transform<4, 2> {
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
struct Transform<6, 4> {
  static constexpr float kQ = std::numbers::sqrt2_v<float>;
  static constexpr float kP = kQ / 2;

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

template <int kOutputs>
struct Transform<8, kOutputs> {
  static HWY_INLINE void input(auto d, auto out) {
    const Vec d1 = d(1), d2 = d(2), d3 = d(3), d4 = d(4), d5 = d(5), d6 = d(6);
    // x^4 - b x^2 + c has the other two pairs of points as its roots.
    const auto pair = [&](int index, float point, float b, float c) FERRULE_INLINE {
      const Vec even = plus(minus(d6, b, d4), c, d2), odd = plus(minus(d5, b, d3), c, d1);
      out(index, plus(even, point, odd));
      out(index + 1, minus(even, point, odd));
    };
    out(0, plus(d6 - d(0), 5.25F, d2 - d4));
    pair(1, 1, 4.25F, 1);
    pair(3, 2, 1.25F, 0.25F);
    pair(5, 0.5F, 5, 4);
    out(7, plus(d(7) - d1, 5.25F, d3 - d5));
  }
  static HWY_INLINE void output(auto m, auto out) {
    const Vec by_parity[2][3] = {{m(1) + m(2), m(3) + m(4), m(5) + m(6)},
                                 {m(1) - m(2), m(3) - m(4), m(5) - m(6)}};
    FERRULE_UNROLL for (int i = 0; i < kOutputs; ++i) {
      const auto [ones, twos, halves] = by_parity[i % 2];
      const auto power = static_cast<float>(1 << i);
      const Vec sum = plus(plus(ones, power, twos), 1 / power, halves);
      out(i, i == 0 ? sum + m(0) : i + 1 == kOutputs ? sum + m(7) : sum);
    }
  }
};

/// Applies `transform` along a tile's rows, after it has gone down the columns of a square one.
template <int kIn, int kOut, bool kIsSquare>
HWY_INLINE void transform_tile(auto transform, auto read, auto write) {
  if constexpr (kIsSquare) {
    Vec half[kOut][kIn];
    FERRULE_UNROLL for (int x = 0; x < kIn; ++x) {
      transform([&](int y) FERRULE_INLINE { return read(y * kIn + x); },
                [&](int y, Vec value) FERRULE_INLINE { half[y][x] = value; });
    }
    FERRULE_UNROLL for (int y = 0; y < kOut; ++y) {
      transform([&](int x) FERRULE_INLINE { return half[y][x]; },
                [&](int x, Vec value) FERRULE_INLINE { write(y, x, value); });
    }
  } else {
    transform(read, [&](int x, Vec value) FERRULE_INLINE { write(0, x, value); });
  }
}

template <int kSide, int kOutputs, bool kIsSquare>
HWY_NOINLINE void transform_inputs(const Rows& tiles, const Target output,
                                   const int64_t point_stride) {
  constexpr int count = kIsSquare ? kSide * kSide : kSide;
  for (int64_t tile = 0; tile < tiles.count; ++tile) {
    std::array<const float*, count> pixels;
    for (int i = 0; i < count; ++i) pixels[i] = tiles.starts[i * tiles.count + tile];
    // Beside the padding this is nonsense, which costs nothing.
    const auto address = [&](int i) { return reinterpret_cast<uintptr_t>(pixels[i]); };
    const uintptr_t lead =
        kTilesAhead * kOutputs * (address((kSide + 2) % count) - address((kSide + 1) % count));
    for_each_vector(tiles.segment_depth, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      FERRULE_UNROLL for (int i = 0; i < count; ++i) {
        const uintptr_t ahead = address(i) + channel * sizeof(float) + lead;
        // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be led so far astray
        if (i % kSide >= 2) __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      }
      float* point = output.at(tile, channel).data;
      transform_tile<kSide, kSide, kIsSquare>(
          [](auto d, auto out) FERRULE_INLINE { Transform<kSide, kOutputs>::input(d, out); },
          [&](int i) FERRULE_INLINE { return lanes.load(pixels[i] + channel); },
          [&](int, int, Vec value) FERRULE_INLINE {
            lanes.store(value, point);
            point += point_stride;
          });
    });
  }
}

template <int kSide, int kOutputs, bool kIsSquare>
HWY_NOINLINE bool transform_outputs(const WinogradTile tile) {
  Vec poison = splat(0);  // infinity or NaN, times zero, is NaN
  for_each_vector(tile.channels, [&](auto lanes, int64_t channel) FERRULE_INLINE {
    const Vec bias = tile.bias != nullptr ? lanes.load(tile.bias + channel) : splat(0);
    transform_tile<kSide, kOutputs, kIsSquare>(
        [](auto m, auto out) FERRULE_INLINE { Transform<kSide, kOutputs>::output(m, out); },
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

HWY_INLINE auto with_form(WinogradForm form, auto body) {
  if (form.is_square) {
    return form.outputs == 4 ? body.template operator()<6, 4, true>()
                             : body.template operator()<4, 2, true>();
  }
  return form.taps == 3   ? body.template operator()<6, 4, false>()
         : form.taps == 4 ? body.template operator()<8, 5, false>()
                          : body.template operator()<8, 4, false>();
}

}  // namespace

void SimdKernels::winograd_inputs(WinogradForm form, const Rows& tiles, Target output,
                                  int64_t point_stride) const {
  with_form(form, [&]<int kSide, int kOutputs, bool kIsSquare> {
    transform_inputs<kSide, kOutputs, kIsSquare>(tiles, output, point_stride);
  });
}

bool SimdKernels::winograd_outputs(WinogradForm form, const WinogradTile& tile) const {
  return with_form(form, [&]<int kSide, int kOutputs, bool kIsSquare> {
    return transform_outputs<kSide, kOutputs, kIsSquare>(tile);
  });
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
