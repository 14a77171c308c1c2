#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/multiply_add.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// Pixels at a time: with seven taps, an input and these sums, 15 registers are in use.
constexpr int kStrip = 7;

/// How the channels that are read line up with those that are written.
struct OwnChannel {
  explicit OwnChannel(int64_t /*group_size*/) {}
  HWY_INLINE void for_each(auto body) const {
    body([](Vec input) FERRULE_INLINE { return input; });
  }
};

/// Each channel of a group in turn is spread over the group's lanes.
class GroupChannels {
 public:
  explicit GroupChannels(int64_t group_size) : size_(group_size) {
    for (int64_t i = 0; i < size_ * kLanes; ++i) {
      sources_[i] = static_cast<int32_t>(i % kLanes / size_ * size_ + i / kLanes);
    }
  }
  HWY_INLINE void for_each(auto body) const {
    for (int64_t member = 0; member < size_; ++member) {
      body([sources = hn::SetTableIndices(kFloats, &sources_[member * kLanes])](Vec input)
               FERRULE_INLINE { return hn::TableLookupLanes(input, sources); });
    }
  }

 private:
  int64_t size_;
  std::array<int32_t, kLanes * kLanes> sources_;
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

  static HWY_INLINE void add_row(auto lanes, auto line_up, const SlidingRow& row,
                                 StripInputs inputs, const float* weights, Vec (&sums)[kStrip]) {
    constexpr int span = (kStrip - 1) * kStride + kTaps;
    Vec taps[kTaps];
    FERRULE_UNROLL for (int tap = 0; tap < kTaps; ++tap) taps[tap] =
        lanes.load(weights + tap * row.extent.columns);
    const float* next = inputs.first;
    FERRULE_UNROLL for (int x = 0; x < span; ++x, next += inputs.pixel_stride) {
      asm("" : "+r"(next));  // one running pointer: g++ would keep all the offsets, on the stack
      if (x < kTaps / 2 && x < inputs.inside.begin) continue;
      if (x >= span - kTaps / 2 && x >= inputs.inside.end) continue;
      const Vec input = line_up(lanes.load(next));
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

  static HWY_INLINE void add_row(auto lanes, auto line_up, const SlidingRow& row,
                                 StripInputs inputs, const float* weights, Vec (&sums)[kStrip]) {
    for (int64_t tap = 0; tap < row.window.size; ++tap) {
      const Vec weight = lanes.load(weights + tap * row.extent.columns);
      FERRULE_UNROLL for (int pixel = 0; pixel < kStrip; ++pixel) {
        const int64_t x = pixel * row.window.stride + tap * row.window.dilation;
        if (x < inputs.inside.begin || x >= inputs.inside.end) continue;
        accumulate(sums[pixel], line_up(lanes.load(inputs.first + x * inputs.pixel_stride)),
                   weight);
      }
    }
  }
};

/// Does nothing, and returns false, unless the window suits the row.
template <class Channels, class Window>
HWY_NOINLINE bool convolve_row(const SlidingRow& given_row, int64_t input_offset,
                               const DepthwiseFilter filter) {
  if (!Window::suits(given_row)) return false;
  const SlidingRow row = given_row;  // which the stores below cannot change
  const Channels sources(filter.group_size);
  const int64_t width = row.extent.rows, channels = row.extent.columns;
  for (int64_t next = 0; next < width; next += kStrip) {
    // A last whole strip does some pixels again.
    const int64_t first = Window::kHasWholeStrips ? std::min(next, width - kStrip) : next;
    const int64_t first_input = position_of(row.window, first, 0);
    const Interval inside{-first_input, row.input_width - first_input};
    const int64_t offset = input_offset + first_input * row.input_pixel_stride;
    for_each_vector(channels, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      Vec sums[kStrip];
      const Vec bias = filter.bias != nullptr ? lanes.load(filter.bias + channel) : splat(0);
      FERRULE_UNROLL for (Vec& sum : sums) sum = bias;
      const float* weights = filter.weights + channel;
      for (int64_t y = 0; y < row.input_count; ++y) {
        const float* inputs = row.inputs[y] + offset + channel;
        sources.for_each([&](auto line_up) FERRULE_INLINE {
          Window::add_row(lanes, line_up, row, {inputs, row.input_pixel_stride, inside}, weights,
                          sums);
          weights += row.window.size * channels;
        });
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

template <class Channels, class... Windows>
void convolve_with_first_that_suits(const SlidingRow& row, int64_t input_offset,
                                    const DepthwiseFilter& filter) {
  (convolve_row<Channels, Windows>(row, input_offset, filter) || ...);
}

// `input_offset` is added to the pointer of each input row.
void convolve(const SlidingRow& row, int64_t input_offset, const DepthwiseFilter& filter) {
  if (filter.group_size > 1) {
    return convolve_with_first_that_suits<GroupChannels, FixedWindow<3, 1>, FixedWindow<3, 2>,
                                          AnyWindow>(row, input_offset, filter);
  }
  convolve_with_first_that_suits<OwnChannel, FixedWindow<3, 1>, FixedWindow<3, 2>,
                                 FixedWindow<5, 1>, FixedWindow<5, 2>, FixedWindow<7, 1>,
                                 AnyWindow>(row, input_offset, filter);
}

}  // namespace

void SimdKernels::depthwise(const SlidingRow& row, const DepthwiseFilter& filter) const {
  const int64_t dilation = row.window.dilation;
  if (dilation == 1 || row.window.stride > 1 || row.extent.rows < dilation * kStrip) {
    return convolve(row, 0, filter);
  }
  // Pixels that are a dilation apart make up a row of their own, whose window is not dilated.
  for (int64_t pixel = 0; pixel < dilation; ++pixel) {
    const int64_t start = position_of(row.window, pixel, 0);
    const int64_t first_input = (start % dilation + dilation) % dilation;
    SlidingRow phase = row;
    phase.input_width = ceil_div(std::max<int64_t>(row.input_width - first_input, 0), dilation);
    phase.input_pixel_stride *= dilation;
    phase.window = {.size = row.window.size, .pad_begin = (first_input - start) / dilation};
    phase.extent.rows = ceil_div(row.extent.rows - pixel, dilation);
    phase.output = {row.output.at(pixel, 0).data, row.output.stride * dilation};
    convolve(phase, first_input * row.input_pixel_stride, filter);
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
