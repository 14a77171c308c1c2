#include "ops/spread.hpp"

#include <algorithm>

#include "base/dispatch.hpp"
#include "base/strided_loop.hpp"
#include "ops/checks.hpp"
#include "ops/reduction.hpp"

namespace ferrule {
namespace ops {

ValueInfo Spread::infer(Inputs inputs) const {
  Dims shape = Reduce{Reduce::Kind::sum, axes}.infer(inputs).shape;
  if (kind != Kind::norm) {
    require(std::ranges::equal(inputs[1].shape, shape, may_equal),
            "the centres must have the shape {}, not {}", shape, inputs[1].shape);
  }
  return {require_real(common_type(inputs)), std::move(shape)};
}

void Spread::evaluate(Arrays inputs, Arrays outputs) const {
  const View elements = inputs[0].view();
  const StridedLoop loop{elements, outputs[0].view().broadcast(elements.shape)};
  const int64_t size = outputs[0].size(), length = loop.size() / size;
  std::vector<double> sums(size), peak_counts(size);
  visit_real(inputs[0].type, [&]<class T> {
    loop.for_each([&](const StridedLoop::Offsets& at) {
      const double x = inputs[0].data<T>()[at[0]];
      const double centre = kind == Kind::norm ? 0 : inputs[1].data<T>()[at[1]];
      if (kind != Kind::log_sum_exp) {
        sums[at[1]] += (x - centre) * (x - centre);
      } else if (x == centre) {
        ++peak_counts[at[1]];
      } else {
        sums[at[1]] += std::exp(x - centre);
      }
    });
    for (int64_t i = 0; i < size; ++i) {
      outputs[0].data<T>()[i] = kind == Kind::norm       ? std::sqrt(sums[i])
                                : kind == Kind::variance ? sums[i] / static_cast<double>(length)
                                                         : log_of_sum(peak_counts[i], sums[i]);
    }
  });
}

}  // namespace ops

Value spread(ops::Spread::Kind kind, Value x, Axes axes, Value centres) {
  std::ranges::sort(axes);
  return x.graph().add(ops::Spread{kind, std::move(axes)},
                       centres ? Values{x, centres} : Values{x});
}

}  // namespace ferrule
