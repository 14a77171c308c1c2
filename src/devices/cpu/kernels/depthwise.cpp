#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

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

/// One input row under a strip, at one vector of channels.
struct StripInputs {
  const float* first;  // under the first tap of the first pixel, be that in the padding
  int64_t pixel_stride;
  Interval inside;
};

/// Loads each input once, for all the windows that cover it. Only the outermost can be padding.
template <int kTaps, int kStride>
struct FixedWindow {
  static constexpr bool kHasWholeStrips = true;

  static bool suits(const SlidingRow& row) {
    const ops::WindowAxis& window = row.window;
    return window.size == kTaps && window.stride == kStride && window.dilation == 1 &&
           row.extent.rows >= kStrip && window.pad_begin <= kTaps / 2 &&
           position_of(window, row.extent.rows - 1, kTaps / 2) < row.input_width;
  }

  static HWY_INLINE void add_row(auto lanes, const SlidingRow& row, StripInputs inputs,
                                 const float* weights, Vec (&sums)[kStrip]) {
    constexpr int span = (kStrip - 1) * kStride + kTaps;
    Vec taps[kTaps];
    FERRULE_UNROLL for (int tap = 0; tap < kTaps; ++tap) taps[tap] =
        lanes.load(weights + tap * row.extent.columns);
    const float* next = inputs.first;
    FERRULE_UNROLL for (int x = 0; x < span; ++x, next += inputs.pixel_stride) {
      asm("" : "+r"(next));  // one running pointer: g++ would keep all the offsets, on the stack
      if (x < kTaps / 2 && x < inputs.inside.begin) continue;
      if (x >= span - kTaps / 2 && x >= inputs.inside.end) continue;
      const Vec input = lanes.load(next);
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
        const int tap = x - pixel * kStride;
        if (tap >= 0 && tap < kTaps) accumulate(sums[pixel], input, taps[tap]);
      }
    }
  }
};

struct AnyWindow {
  static constexpr bool kHasWholeStrips = false;

  static bool suits(const SlidingRow& /*row*/) { return true; }

  static HWY_INLINE void add_row(auto lanes, const SlidingRow& row, StripInputs inputs,
                                 const float* weights, Vec (&sums)[kStrip]) {
    for (int64_t tap = 0; tap < row.window.size; ++tap) {
      const Vec weight = lanes.load(weights + tap * row.extent.columns);
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
        const int64_t x = pixel * row.window.stride + tap * row.window.dilation;
        if (x < inputs.inside.begin || x >= inputs.inside.end) continue;
        accumulate(sums[pixel], lanes.load(inputs.first + x * inputs.pixel_stride), weight);
      }
    }
  }
};

/// Does nothing, and returns false, unless the window suits the row.
template <class Window>
HWY_NOINLINE bool convolve_row(const SlidingRow& given_row, const Filter filter) {
  if (!Window::suits(given_row)) return false;
  const SlidingRow row = given_row;  // which the stores below cannot change
  const int64_t width = row.extent.rows, channels = row.extent.columns;
  for (int64_t next = 0; next < width; next += kStrip) {
    // A last whole strip does some pixels again.
    const int64_t first = Window::kHasWholeStrips ? std::min(next, width - kStrip) : next;
    const int64_t first_input = position_of(row.window, first, 0);
    const Interval inside{-first_input, row.input_width - first_input};
    for_each_vector(channels, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      Vec sums[kStrip];
      const Vec bias = filter.bias != nullptr ? lanes.load(filter.bias + channel) : splat(0);
      FERRULE_UNROLL for (Vec& sum : sums) sum = bias;
      for (int64_t y = 0; y < row.input_count; ++y) {
        const float* inputs = row.inputs[y] + first_input * row.input_pixel_stride + channel;
        Window::add_row(lanes, row, {inputs, row.input_pixel_stride, inside},
                        filter.weights + y * row.window.size * channels + channel, sums);
      }
      float* output = row.output.at(first, channel).data;
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel, output += row.output.stride) {
        if (!Window::kHasWholeStrips && first + pixel >= width) break;
        lanes.store(clamp(sums[pixel], filter.bounds.low, filter.bounds.high), output);
      }
    });
  }
  return true;
}

template <class... Windows>
void convolve_with_first_that_suits(const SlidingRow& row, const Filter& filter) {
  (convolve_row<Windows>(row, filter) || ...);
}

}  // namespace

void SimdKernels::depthwise(const SlidingRow& row, const float* weights, const float* bias,
                            Bounds bounds) const {
  convolve_with_first_that_suits<FixedWindow<3, 1>, FixedWindow<3, 2>, FixedWindow<5, 1>,
                                 FixedWindow<5, 2>, FixedWindow<7, 1>, AnyWindow>(
      row, {weights, bias, bounds});
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
