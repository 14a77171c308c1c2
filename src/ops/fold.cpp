#include "ops/fold.hpp"

#include <algorithm>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {

ValueInfo Fold::infer(Inputs inputs) const {
  const Dims& patches = inputs[0].shape;
  require(patches.size() == 3, "expected patches of rank 3, found {}", patches);
  Dim taps = 1;
  for (const WindowAxis& axis : window.axes) taps = taps * axis.size;
  const size_t rank = length_of_list(inputs[1], "the image's shape");
  Dims shape = inputs[1].contents.value_or(unknown_dims(rank));
  shape.insert(shape.begin(), {patches[0], floor_div(patches[1], taps)});
  const Dims positions = window.output_shape(shape, 1);
  require(may_equal(shape[1] * taps, patches[1]) &&
              may_equal(product({positions.begin() + 2, positions.end()}), patches[2]),
          "the patches {} do not suit images {} and a window of {} taps", patches, shape, taps);
  return {require_real(inputs[0].type), std::move(shape)};
}

void Fold::compute(const Array& input, const Array& output, Interval channels) const {
  const Shape positions = to_shape(window.output_shape(to_dims(output.view().shape), 1));
  const std::vector<WindowTap> taps =
      taps_of(window.resolve(output.shape), output.shape, positions);
  const int64_t channel_size = output.size(2, output.rank());
  const int64_t patches_size = input.size() / output.size(0, 2);
  // Runs are short, so several channels share the cost of finding each.
  constexpr int64_t together = 8;
  visit_real(input.type, [&]<class T> {
    for (int64_t first = channels.begin; first < channels.end; first += together) {
      const int64_t end = std::min(first + together, channels.end);
      std::fill_n(output.data<T>() + first * channel_size, (end - first) * channel_size, T{0});
      for (const WindowTap& tap : taps) {
        const StridedLoop::Offsets steps = tap.places.steps();
        tap.places.for_each_run([&](const StridedLoop::Offsets& offsets, int64_t count) {
          const T* terms = input.data<T>() + tap.index * input.shape[2] + offsets[0];
          T* sums = output.data<T>() + offsets[1];
          for (int64_t c = first; c < end; ++c) {
            for (int64_t i = 0; i < count; ++i) {
              sums[c * channel_size + i * steps[1]] += terms[c * patches_size + i * steps[0]];
            }
          }
        });
      }
    }
  });
}

}  // namespace ferrule::ops
