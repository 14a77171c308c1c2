#include "ops/pooling.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

// For each position in a channel of the output, how many taps its average is over.
std::vector<double> count_taps(const Pool& pool, const Array& input, const Array& output) {
  std::vector<WindowAxis> axes = pool.window.resolve(input.shape);
  Shape counted(input.shape.begin(), input.shape.end());
  if (pool.kind == Pool::Kind::average_with_padding) {
    for (size_t i = 0; i < axes.size(); ++i) {
      counted[i + 2] += std::exchange(axes[i].pad_begin, 0) + axes[i].pad_end;
    }
  }
  std::vector<double> counts(output.size(2, output.rank()));
  for (const WindowTap& tap : taps_of(axes, counted, output.shape)) {
    tap.places.for_each([&](const StridedLoop::Offsets& offsets) { ++counts[offsets[0]]; });
  }
  return counts;
}

}  // namespace

ValueInfo Pool::infer(Inputs inputs) const {
  const ValueInfo& input = inputs[0];
  require_axis(1, input);
  return {require_real(input.type), window.output_shape(input.shape, input.shape[1])};
}

void Pool::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &input = inputs[0], &output = outputs[0];
  const std::vector<WindowTap> taps =
      taps_of(window.resolve(input.shape), input.shape, output.shape);
  const bool is_max = kind == Kind::max;
  const int64_t channel_size = input.size(2, input.rank());
  std::vector<double> totals(output.size(2, output.rank()));
  const std::vector<double> divisors =
      is_max ? std::vector(totals.size(), 1.0) : count_taps(*this, input, output);
  Checkpoints checkpoints;

  visit_real(input.type, [&]<class T> {
    const auto keep_max = [](double& max, T x) { max = x > max || std::isnan(x) ? x : max; };
    const auto add = [](double& sum, T x) { sum += x; };
    T* result = output.data<T>();
    for (int64_t c = 0, channels = input.size(0, 2); c < channels; ++c) {
      const T* channel = input.data<T>() + c * channel_size;
      std::ranges::fill(totals, is_max ? -std::numeric_limits<double>::infinity() : 0);
      for (const WindowTap& tap : taps) {
        checkpoints.before(std::ssize(totals));
        is_max ? tap.accumulate(totals.data(), channel, keep_max)
               : tap.accumulate(totals.data(), channel, add);
      }
      result =
          std::transform(totals.begin(), totals.end(), divisors.begin(), result, std::divides());
    }
  });
}

}  // namespace ferrule::ops
