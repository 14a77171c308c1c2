#include "ops/convolution.hpp"

#include <algorithm>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/flops.hpp"

namespace ferrule::ops {

ValueInfo Conv::infer(Inputs inputs) const {
  const element::Type type = require_real(common_type(inputs));
  const Dims& input = inputs[0].shape;
  const Dims& filters = inputs[1].shape;
  require(filters.size() == window.axes.size() + 2 &&
              std::ranges::equal(std::span(filters).subspan(2), window.axes, may_equal, {},
                                 &WindowAxis::size),
          "the filters {} do not have the window's size", filters);
  Dims shape = window.output_shape(input, filters[0]);
  require(groups > 0 && groups <= std::numeric_limits<int32_t>::max() &&
              (!filters[0].is_constant() || filters[0].value() % groups == 0),
          "the filters {} do not divide into {} groups", filters, groups);
  const Dim channels = filters[1] * groups;
  require(may_equal(input[1], channels), "the filters {} need {} channels, but the input is {}",
          filters, channels, input);
  if (inputs.size() > 2) {
    require(inputs[2].rank() == 1 && may_equal(inputs[2].shape[0], filters[0]),
            "the bias {} does not suit the filters {}", inputs[2].shape, filters);
  }
  return {type, std::move(shape)};
}

void Conv::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &input = inputs[0], &filters = inputs[1], &output = outputs[0];
  const std::vector<WindowTap> taps =
      taps_of(window.resolve(input.shape), input.shape, output.shape);
  const int64_t filter_count = filters.shape[0], depth = filters.shape[1];
  const int64_t window_size = filters.size(2, filters.rank());
  const int64_t channel_size = input.size(2, input.rank());
  std::vector<double> sums(output.size(2, output.rank()));
  Checkpoints checkpoints;

  visit_real(input.type, [&]<class T> {
    T* result = output.data<T>();
    for (int64_t image = 0; image < input.shape[0]; ++image) {
      for (int64_t filter = 0; filter < filter_count; ++filter) {
        const int64_t group = image * groups + filter / (filter_count / groups);
        std::ranges::fill(sums, inputs.size() > 2 ? inputs[2].data<T>()[filter] : 0);
        for (int64_t c = 0; c < depth; ++c) {
          const T* channel = input.data<T>() + (group * depth + c) * channel_size;
          const T* weights = filters.data<T>() + (filter * depth + c) * window_size;
          for (const WindowTap& tap : taps) {
            checkpoints.before(std::ssize(sums));
            const double weight = weights[tap.index];
            tap.accumulate(sums.data(), channel, [=](double& sum, T x) { sum += weight * x; });
          }
        }
        result = std::copy(sums.begin(), sums.end(), result);
      }
    }
  });
}

int64_t Conv::flops(Inputs inputs, const Shape& output) const {
  const Shape filters = to_shape(inputs[1].shape);
  return flops_of_sums(element_count(output), element_count(std::span(filters).subspan(1)));
}

}  // namespace ferrule::ops
