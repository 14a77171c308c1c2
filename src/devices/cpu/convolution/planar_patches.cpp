// The patches of an image whose few channels are planes, as a model's input has them. The rows
// under the window are interleaved column by column, which makes each patch one run of elements.
#include <algorithm>

#include "devices/cpu/convolution/convolution.hpp"

namespace ferrule::cpu {

Patches::Patches(const Sliding& sliding, Planes planes)
    : sliding_(sliding),
      tap_depth_(sliding.channels),
      zeros_(sliding.horizontal.input_length),
      planes_(planes) {}

int64_t Patches::interleaved_bytes(int64_t pixels) const {
  const Sliding::Axis& horizontal = sliding_.horizontal;
  const int64_t height = sliding_.rows_of_taps() * sliding_.channels;
  const int64_t runs = ceil_div(pixels, horizontal.output_length) + 1;
  const int64_t columns = pixels * horizontal.window.stride + runs * horizontal.window.size;
  return (pixels + height) * int64_t{sizeof(float*)} + columns * height * kFloatBytes;
}

Rows Patches::interleaved_rows(const float* input, Interval pixels, const float** table) const {
  const Sliding::Axis& vertical = sliding_.vertical;
  const Sliding::Axis& horizontal = sliding_.horizontal;
  const int64_t height = sliding_.rows_of_taps() * sliding_.channels;
  const std::span sources(table + pixels.size(), height);
  auto* next = reinterpret_cast<float*>(sources.data() + height);
  for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
    const auto [row, x] = std::div(pixel, horizontal.output_length);
    const auto [plane, y] = std::div(row, vertical.output_length);
    const int64_t count = std::min(horizontal.output_length - x, pixels.end - pixel);
    auto source = sources.begin();
    sliding_.for_each_row_of_taps(plane, y, [&](int64_t offset, bool is_inside) {
      for (int64_t channel = 0; channel < sliding_.channels; ++channel) {
        *source++ = is_inside ? input + offset + channel * planes_->stride : zeros_.data();
      }
    });

    const Interval all{position_of(horizontal.window, x, 0),
                       position_of(horizontal.window, x + count - 1, horizontal.window.size)};
    const Interval inside{std::clamp<int64_t>(0, all.begin, all.end),
                          std::clamp(horizontal.input_length, all.begin, all.end)};
    const auto column = [&](int64_t position) { return next + (position - all.begin) * height; };
    std::fill(next, column(inside.begin), 0.0F);
    planes_->kernels->interleave(sources, inside, column(inside.begin));
    std::fill(column(inside.end), column(all.end), 0.0F);
    // The next row of the output is usually this thread's too, and comes from memory.
    for (const float* start :
         sources.last(std::min(height, vertical.window.stride * sliding_.channels))) {
      const float* below = start + vertical.window.stride * vertical.input_stride;
      for (int64_t i = inside.begin; i < inside.end; i += kLineFloats)
        __builtin_prefetch(below + i, 0, 2);
    }
    rows_of({next, horizontal.window.stride * height}, {count, 0}, table + (pixel - pixels.begin));
    next = column(all.end);
    pixel += count;
  }
  return {table, pixels.size(), 1, depth()};
}

}  // namespace ferrule::cpu
