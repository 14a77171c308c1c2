#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

HWY_INLINE void pool(const SlidingRow row, float identity, auto combine, auto finish) {
  const int64_t step = row.window.dilation * row.input_pixel_stride;
  for (int64_t pixel = 0; pixel < row.extent.rows; ++pixel) {
    const Interval taps = taps_within(row.window, pixel, {0, row.input_width});
    const int64_t first = position_of(row.window, pixel, taps.begin) * row.input_pixel_stride;
    for_each_vector(row.extent.columns, [&](auto lanes, int64_t channel) FERRULE_INLINE {
      Vec result = splat(identity);
      for (int64_t y = 0; y < row.input_count; ++y) {
        for (int64_t tap = 0; tap < taps.size(); ++tap) {
          result = combine(result, lanes.load(row.inputs[y] + first + tap * step + channel));
        }
      }
      lanes.store(finish(result, pixel), row.output.at(pixel, channel).data);
    });
  }
}

}  // namespace

void SimdKernels::max_pool(const SlidingRow& row) const {
  pool(
      row, -ops::kInfinity, [](Vec a, Vec b) FERRULE_INLINE { return maximum(a, b); },
      [](Vec result, int64_t) FERRULE_INLINE { return result; });
}

void SimdKernels::sum_pool(const SlidingRow& row, const float* factors, float factor) const {
  pool(
      row, 0, [](Vec a, Vec b) FERRULE_INLINE { return a + b; },
      [&](Vec sum, int64_t pixel) FERRULE_INLINE { return sum * splat(factors[pixel] * factor); });
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
