#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// Pixels at a time: with seven taps, an input and these sums, 15 registers are in use.
constexpr int kStrip = 7;

struct Filter {
  const float* weights;
  const float* bias;
  Bounds bounds;
};

/// Adds one input row to a strip. Each input is loaded once, for all the windows that cover it.
template <int kTaps, int kStride>
struct FixedWindow {
  static HWY_INLINE void add_row(auto lanes, const SlidingRow& row, auto&& for_input,
                                 const float* weights, Vec (&sums)[kStrip]) {
    Vec taps[kTaps];
    FERRULE_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      taps[tap] = lanes.load(weights + tap * row.extent.columns);
    }
    FERRULE_UNROLL for (int x = 0; x < (kStrip - 1) * kStride + kTaps; ++x) {
      for_input(x, [&](Vec input) FERRULE_INLINE {
        FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
          const int tap = x - pixel * kStride;
          if (tap >= 0 && tap < kTaps) sums[pixel] = hn::MulAdd(input, taps[tap], sums[pixel]);
        }
      });
    }
  }
};

struct AnyWindow {
  static HWY_INLINE void add_row(auto lanes, const SlidingRow& row, auto&& for_input,
                                 const float* weights, Vec (&sums)[kStrip]) {
    for (int64_t tap = 0; tap < row.window.size; ++tap) {
      const Vec weight = lanes.load(weights + tap * row.extent.columns);
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
        for_input(pixel * row.window.stride + tap * row.window.dilation,
                  [&](Vec input)
                      FERRULE_INLINE { sums[pixel] = hn::MulAdd(input, weight, sums[pixel]); });
      }
    }
  }
};

template <class Window>
HWY_NOINLINE void convolve_row(const SlidingRow row, const Filter filter) {
  const auto [width, channels] = row.extent;
  for (int64_t first = 0; first < width; first += kStrip) {
    const int64_t first_input = first * row.window.stride - row.window.pad_begin;
    for_each_vector(channels, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      Vec sums[kStrip];
      const Vec bias = filter.bias != nullptr ? lanes.load(filter.bias + channel) : splat(0);
      FERRULE_UNROLL for (Vec& sum : sums) sum = bias;

      for (int64_t y = 0; y < row.input_count; ++y) {
        const float* inputs = row.inputs[y] + channel;
        const auto for_input = [&](int64_t x, auto use) FERRULE_INLINE {
          if (static_cast<uint64_t>(first_input + x) < row.input_width) [[likely]] {
            use(lanes.load(inputs + (first_input + x) * row.input_pixel_stride));
          }
        };
        Window::add_row(lanes, row, for_input,
                        filter.weights + y * row.window.size * channels + channel, sums);
      }
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
        if (first + pixel >= width) break;
        lanes.store(clamp(sums[pixel], filter.bounds.low, filter.bounds.high),
                    row.output.at(first + pixel, channel).data);
      }
    });
  }
}

}  // namespace

void SimdKernels::depthwise(const SlidingRow& row, const float* weights, const float* bias,
                            Bounds bounds) const {
  const Filter filter{weights, bias, bounds};
  const auto is = [&](int64_t size, int64_t stride) {
    return row.window.size == size && row.window.stride == stride && row.window.dilation == 1;
  };
  if (is(3, 1)) return convolve_row<FixedWindow<3, 1>>(row, filter);
  if (is(3, 2)) return convolve_row<FixedWindow<3, 2>>(row, filter);
  if (is(5, 1)) return convolve_row<FixedWindow<5, 1>>(row, filter);
  if (is(5, 2)) return convolve_row<FixedWindow<5, 2>>(row, filter);
  if (is(7, 1)) return convolve_row<FixedWindow<7, 1>>(row, filter);
  convolve_row<AnyWindow>(row, filter);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
