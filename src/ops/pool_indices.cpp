#include "ops/pool_indices.hpp"

#include <algorithm>
#include <cmath>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/pooling.hpp"

namespace ferrule::ops {
namespace {

int64_t to_column_major(int64_t index, std::span<const int64_t> shape) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    result = result * shape[axis] + index % shape[axis];
  }
  return result;
}

}  // namespace

ValueInfo PoolIndices::infer(Inputs inputs) const {
  return {element::i64, Pool{Pool::Kind::max, window}.infer(inputs).shape};
}

void PoolIndices::compute(const Array& input, const Array& output, Interval channels) const {
  std::vector<WindowTap> taps = taps_of(window.resolve(input.shape), input.shape, output.shape);
  std::ranges::sort(taps, {}, &WindowTap::index);
  const int64_t channel_size = input.size(2, input.rank()), count = output.size(2, output.rank());
  visit_real(input.type, [&]<class T> {
    for (int64_t c = channels.begin; c < channels.end; ++c) {
      const T* channel = input.data<T>() + c * channel_size;
      const std::span indices(output.data<int64_t>() + c * count, count);
      std::ranges::fill(indices, -1);
      for (const WindowTap& tap : taps) {
        const StridedLoop::Offsets steps = tap.places.steps();
        tap.places.for_each_run([&](const StridedLoop::Offsets& offsets, int64_t length) {
          for (int64_t i = 0; i < length; ++i) {
            int64_t& best = indices[offsets[0] + i * steps[0]];
            const int64_t here = offsets[1] + i * steps[1], rival = best < 0 ? here : best;
            // Arithmetic, since a branch on the data would be mispredicted half of the time.
            const bool wins = !std::isnan(channel[rival]) && !(channel[here] <= channel[rival]);
            best = rival + static_cast<int64_t>(wins) * (here - rival);
          }
        });
      }
      for (int64_t& index : indices) {
        if (index < 0) continue;
        if (is_column_major) index = to_column_major(index, input.shape.subspan(2));
        index += c * channel_size;
      }
    }
  });
}

}  // namespace ferrule::ops
