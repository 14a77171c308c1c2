// Depthwise convolution and pooling, on a strip of pixels and one vector of channels at a time.
#include "devices/cpu/kernels/simd_images.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// With seven taps, an input and a strip's results, 15 registers are in use.
constexpr int kStrip = 7;
using StripResults = Vec[kStrip];

/// Calls `body(index)` with constants. g++ unrolls a loop with branches too late to keep the array
/// that it indexes in registers.
template <int kCount>
HWY_INLINE void unrolled(auto body) {
  if constexpr (kCount > 0) {
    unrolled<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

/// Calls `body(result, pixel)`.
HWY_INLINE void for_each_result(StripResults& results, auto body) {
  unrolled<kStrip>([&](int pixel) FERRULE_INLINE { body(results[pixel], pixel); });
}

/// One input row under a strip.
struct StripInputs {
  const float* first;  // under the first tap of the first pixel, be that in the padding
  int64_t pixel_stride;
  Interval inside;  // the pixels from there on that may be read

  /// A bit for each of the first 32 pixels.
  HWY_INLINE uint32_t mask() const {
    const auto below = [](int64_t end) { return (1ULL << std::clamp<int64_t>(end, 0, 32)) - 1; };
    return static_cast<uint32_t>(below(inside.end) & ~below(inside.begin));
  }
  HWY_INLINE StripInputs from(int64_t pixel) const {
    return {first + pixel * pixel_stride, pixel_stride, {inside.begin - pixel, inside.end - pixel}};
  }
};

/// Where a strip's results belong. Only the first `count` are within the row.
struct StripPosition {
  int64_t row;
  int64_t pixel;
  int64_t count;
  int64_t channel;
};

// A window's `for_each_tap` calls `combine(result, read(input), tap(index))` for each tap of each
// pixel that is not in the padding.

/// Reads each input once, for all the windows that cover it.
template <int kTaps, int kStride>
struct FixedWindow {
  static bool suits(const ops::WindowAxis& window) {
    return window.size == kTaps && window.stride == kStride && window.dilation == 1;
  }

  static HWY_INLINE void for_each_tap(const ops::WindowAxis& /*window*/, StripInputs inputs,
                                      StripResults& results, auto read, auto tap, auto combine) {
    Vec taps[kTaps];
    FERRULE_UNROLL for (int i = 0; i < kTaps; ++i) taps[i] = tap(i);
    uint32_t mask = inputs.mask();
    asm volatile("" : "+r"(mask));  // one register: g++ would keep each bit, on the stack
    const float* next = inputs.first;
    unrolled<(kStrip - 1) * kStride + kTaps>([&](auto x) FERRULE_INLINE {
      if ((mask & (1U << x)) != 0) [[likely]] {
        const Vec input = read(next);
        unrolled<kTaps>([&](auto i) FERRULE_INLINE {
          constexpr int start = decltype(x)::value - decltype(i)::value;
          if constexpr (start >= 0 && start % kStride == 0 && start / kStride < kStrip) {
            combine(results[start / kStride], input, taps[i]);
          }
        });
      }
      next += inputs.pixel_stride;
      asm("" : "+r"(next));  // and likewise each offset
    });
  }
};

/// Any number of taps at a stride of one, four at a time.
struct LongWindow {
  static bool suits(const ops::WindowAxis& window) {
    return window.stride == 1 && window.dilation == 1;
  }

  static HWY_INLINE void for_each_tap(const ops::WindowAxis& window, StripInputs inputs,
                                      StripResults& results, auto read, auto tap, auto combine) {
    int64_t first = 0;
    const auto next = [&](int64_t i) FERRULE_INLINE { return tap(first + i); };
    for (; first + 4 <= window.size; first += 4) {
      FixedWindow<4, 1>::for_each_tap(window, inputs.from(first), results, read, next, combine);
    }
    for (; first < window.size; ++first) {
      FixedWindow<1, 1>::for_each_tap(window, inputs.from(first), results, read, next, combine);
    }
  }
};

struct AnyWindow {
  static bool suits(const ops::WindowAxis& /*window*/) { return true; }

  static HWY_INLINE void for_each_tap(const ops::WindowAxis& window, StripInputs inputs,
                                      StripResults& results, auto read, auto tap, auto combine) {
    for (int64_t i = 0; i < window.size; ++i) {
      const Vec own = tap(i);
      for_each_result(results, [&](Vec& result, int pixel) FERRULE_INLINE {
        const int64_t x = pixel * window.stride + i * window.dilation;
        if (x < inputs.inside.begin || x >= inputs.inside.end) return;
        combine(result, read(inputs.first + x * inputs.pixel_stride), own);
      });
    }
  }
};

/// Goes down the rows innermost, so that what their windows share is in the first level of cache.
/// `input_offset` is added to the pointer of each input row.
template <class Window, class Layer>
HWY_NOINLINE void slide(const SlidingRows& given_rows, int64_t input_offset,
                        const Layer& given_layer) {
  const SlidingRows rows = given_rows;  // which the stores below cannot change
  const Layer layer = given_layer;
  for (int64_t first = 0; first < rows.extent.rows; first += kStrip) {
    const int64_t count = std::min<int64_t>(kStrip, rows.extent.rows - first);
    const int64_t start = position_of(rows.window, first, 0);
    const int64_t end = position_of(rows.window, first + count - 1, rows.window.size - 1) + 1;
    const Interval inside{-start, std::min(end, rows.input_width) - start};
    for_each_vector(rows.extent.columns, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      const int64_t offset = input_offset + start * rows.input_pixel_stride + channel;
      const Vec initial = layer.initial(lanes, channel);
      const float* const* inputs = rows.inputs;
      for (int64_t row = 0; row < rows.count; ++row) {
        StripResults results;
        for_each_result(results, [&](Vec& result, int) FERRULE_INLINE { result = initial; });
        for (int64_t y = 0; y < rows.height; ++y, ++inputs) {
          if (*inputs == nullptr) [[unlikely]]
            continue;
          layer.template add_row<Window>(lanes, rows,
                                         {*inputs + offset, rows.input_pixel_stride, inside},
                                         channel, y, results);
        }
        layer.finish(lanes, {row, first, count, channel}, results);
        float* output = rows.output.at(first, channel).data + row * rows.output_row_stride;
        for_each_result(results, [&](Vec result, int pixel) FERRULE_INLINE {
          if (pixel < count) [[likely]]
            lanes.store(result, output);
          output += rows.output.stride;
          asm("" : "+r"(output));
        });
      }
    });
  }
}

template <class... Windows>
void slide_first_that_suits(const SlidingRows& rows, int64_t input_offset, const auto& layer) {
  (... || (Windows::suits(rows.window) && (slide<Windows>(rows, input_offset, layer), true)));
}

/// How the channels that are read line up with those that are written.
struct OwnChannel {
  static constexpr int64_t size = 1;

  explicit OwnChannel(int64_t /*group_size*/) {}
  HWY_INLINE auto line_up(int64_t /*member*/) const {
    return [](Vec input) FERRULE_INLINE { return input; };
  }
};

/// Each channel of a group in turn is spread over the group's lanes.
struct GroupChannels {
  int64_t size;
  std::array<int32_t, kLanes> firsts;

  explicit GroupChannels(int64_t group_size) : size(group_size) {
    for (int64_t i = 0; i < kLanes; ++i) firsts[i] = static_cast<int32_t>(i / size * size);
  }
  HWY_INLINE auto line_up(int64_t member) const {
    const auto lanes = hn::LoadU(kInts, firsts.data()) + hn::Set(kInts, static_cast<int>(member));
    return [sources = hn::IndicesFromVec(kFloats, lanes)](Vec input)
               FERRULE_INLINE { return hn::TableLookupLanes(input, sources); };
  }
};

template <class Group>
struct Depthwise {
  DepthwiseFilter filter;
  Group group{filter.group_size};

  HWY_INLINE Vec initial(auto lanes, int64_t channel) const {
    return filter.bias != nullptr ? lanes.load(filter.bias + channel) : splat(0);
  }

  template <class Window>
  HWY_INLINE void add_row(auto lanes, const SlidingRows& rows, StripInputs inputs, int64_t channel,
                          int64_t y, StripResults& sums) const {
    const int64_t taps = rows.window.size;
    const float* weights =
        filter.weights + (channel * rows.height + y * kLanes) * group.size * taps;
    for (int64_t member = 0; member < group.size; ++member, weights += taps * kLanes) {
      Window::for_each_tap(
          rows.window, inputs, sums,
          [&, line_up = group.line_up(member)](const float* input)
              FERRULE_INLINE { return line_up(lanes.load(input)); },
          [&](int64_t tap) FERRULE_INLINE { return hn::Load(kFloats, weights + tap * kLanes); },
          [](Vec& sum, Vec input, Vec weight) FERRULE_INLINE { accumulate(sum, input, weight); });
    }
  }

  HWY_INLINE void finish(auto lanes, StripPosition at, StripResults& sums) const {
    if (const auto& op = filter.activation; op && op->kind == ops::Unary::Kind::clip) {
      for_each_result(sums,
                      [&](Vec& sum, int) FERRULE_INLINE { sum = clamp(sum, op->alpha, op->beta); });
    } else if (op && op->kind == ops::Unary::Kind::silu) {
      for_each_result(sums, [&](Vec& sum, int) FERRULE_INLINE { sum = times_sigmoid(sum, sum); });
    } else if (op) {
      for_each_result(sums, [&](Vec& sum, int) FERRULE_INLINE { sum = hard_swish(sum); });
    }
    if (filter.totals == nullptr) return;
    Vec total = splat(0);
    for_each_result(sums, [&](Vec sum, int pixel) FERRULE_INLINE {
      if (pixel < at.count) [[likely]]
        total += sum;
    });
    lanes.store(total + lanes.load(filter.totals + at.channel), filter.totals + at.channel);
  }
};

template <bool kIsMax>
struct Pooling {
  AverageFactors factors;

  HWY_INLINE Vec initial(auto /*lanes*/, int64_t /*channel*/) const {
    return splat(kIsMax ? -ops::kInfinity : 0);
  }

  template <class Window>
  HWY_INLINE void add_row(auto lanes, const SlidingRows& rows, StripInputs inputs,
                          int64_t /*channel*/, int64_t /*y*/, StripResults& results) const {
    Window::for_each_tap(
        rows.window, inputs, results,
        [&](const float* input) FERRULE_INLINE { return lanes.load(input); },
        [](int64_t) FERRULE_INLINE { return splat(0); },
        [](Vec& result, Vec input, Vec)
            FERRULE_INLINE { result = kIsMax ? maximum(result, input) : result + input; });
  }

  HWY_INLINE void finish(auto /*lanes*/, StripPosition at, StripResults& results) const {
    for_each_result(results, [&](Vec& sum, int pixel) FERRULE_INLINE {
      if (kIsMax || pixel >= at.count) return;
      sum *= splat(factors.by_row[at.row] * factors.by_column[at.pixel + pixel]);
    });
  }
};

void convolve(const SlidingRows& rows, int64_t input_offset, const DepthwiseFilter& filter) {
  if (filter.group_size > 1) {
    return slide_first_that_suits<FixedWindow<3, 1>, FixedWindow<3, 2>, AnyWindow>(
        rows, input_offset, Depthwise<GroupChannels>{filter});
  }
  slide_first_that_suits<FixedWindow<3, 1>, FixedWindow<3, 2>, FixedWindow<5, 1>, FixedWindow<5, 2>,
                         FixedWindow<7, 1>, LongWindow, AnyWindow>(rows, input_offset,
                                                                   Depthwise<OwnChannel>{filter});
}

}  // namespace

void SimdImageKernels::depthwise(const SlidingRows& rows, const DepthwiseFilter& filter) const {
  const int64_t dilation = rows.window.dilation;
  if (dilation == 1 || rows.window.stride > 1 || 2 * rows.extent.rows < dilation * kStrip) {
    return convolve(rows, 0, filter);
  }
  // Pixels that are a dilation apart make up a row of their own, whose window is not dilated.
  for (int64_t pixel = 0; pixel < dilation; ++pixel) {
    const int64_t start = position_of(rows.window, pixel, 0);
    const int64_t first_input = (start % dilation + dilation) % dilation;
    SlidingRows phase = rows;
    phase.input_width = ceil_div(std::max<int64_t>(rows.input_width - first_input, 0), dilation);
    phase.input_pixel_stride *= dilation;
    phase.window = {.size = rows.window.size, .pad_begin = (first_input - start) / dilation};
    phase.extent.rows = ceil_div(rows.extent.rows - pixel, dilation);
    phase.output = {rows.output.at(pixel, 0).data, rows.output.stride * dilation};
    convolve(phase, first_input * rows.input_pixel_stride, filter);
  }
}

void SimdImageKernels::max_pool(const SlidingRows& rows) const {
  slide_first_that_suits<FixedWindow<3, 2>, LongWindow, AnyWindow>(rows, 0, Pooling<true>());
}

void SimdImageKernels::average_pool(const SlidingRows& rows, AverageFactors factors) const {
  slide_first_that_suits<LongWindow, AnyWindow>(rows, 0, Pooling<false>{factors});
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
