#include "ops/reduction.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/strided_loop.hpp"
#include "ops/accumulator.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

// Takes the walk as a call, so that it is compiled once and not for every type and kind.
using RunVisitor =
    std::function<void(int64_t input, int64_t output, int64_t count, bool is_reduced)>;
void for_each_run(const Array& input, const Array& output, const RunVisitor& visitor) {
  const View elements = input.view();
  const StridedLoop loop{elements, output.view().broadcast(elements.shape)};
  loop.for_each_run([&](const StridedLoop::Offsets& offsets, int64_t count) {
    visitor(offsets[0], offsets[1], count, loop.steps()[1] == 0);
  });
}

template <class T, class Total>
void fold(const Array& input, const Array& output, std::span<Total> totals, Total initial,
          auto combine) {
  std::ranges::fill(totals, initial);
  for_each_run(input, output, [&](int64_t from, int64_t to, int64_t count, bool is_reduced) {
    const T* x = input.data<T>() + from;
    Total* total = totals.data() + to;
    if (is_reduced) {
      *total = std::accumulate(x, x + count, *total, combine);
    } else {
      std::transform(total, total + count, x, total, combine);
    }
  });
}

template <class T>
void find_extremes(Reduce::Kind kind, const Array& input, const Array& output) {
  using Limits = std::numeric_limits<T>;
  const std::span results(output.data<T>(), output.size());
  if (kind == Reduce::Kind::max) {
    const T least = Limits::has_infinity ? -Limits::infinity() : Limits::min();
    fold<T>(input, output, results, least, [](T a, T b) { return b > a || std::isnan(b) ? b : a; });
  } else {
    T most = Limits::has_infinity ? Limits::infinity() : Limits::max();
    if (input.type == element::boolean) most = 1;
    fold<T>(input, output, results, most, [](T a, T b) { return b < a || std::isnan(b) ? b : a; });
  }
}

template <class T>
T mean(Accumulator<T> sum, int64_t count) {
  if constexpr (std::floating_point<T>) {
    return sum / static_cast<double>(count);
  } else {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    return count == 0 ? 0 : static_cast<Wide>(sum) / count;
  }
}

template <class T>
void accumulate(Reduce::Kind kind, const Array& input, const Array& output) {
  using Total = Accumulator<T>;
  std::vector<Total> totals(output.size());
  if (kind == Reduce::Kind::product) {
    fold<T, Total>(input, output, totals, 1, std::multiplies<Total>());
  } else {
    fold<T, Total>(input, output, totals, 0, std::plus<Total>());
  }
  const int64_t count = kind == Reduce::Kind::mean ? input.size() / output.size() : 1;
  std::ranges::transform(totals, output.data<T>(), [=](Total sum) { return mean<T>(sum, count); });
}

}  // namespace

ValueInfo Reduce::infer(Inputs inputs) const {
  const ValueInfo& input = inputs[0];
  require(std::ranges::adjacent_find(axes) == axes.end(), "the axes {} are repeated", axes);
  ValueInfo result{input.type, input.shape};
  for (const int64_t axis : axes) {
    require_axis(axis, input);
    result.shape[axis] = 1;
  }
  // Exporters count a tensor's elements as the product of its shape.
  if (kind == Kind::product && input.contents && axes.size() == input.rank()) {
    result.contents = Dims{product(*input.contents)};
  }
  return result;
}

void Reduce::evaluate(Arrays inputs, Arrays outputs) const {
  visit_number(inputs[0].type, [&]<class T> {
    if (kind == Kind::min || kind == Kind::max) {
      find_extremes<T>(kind, inputs[0], outputs[0]);
    } else {
      accumulate<T>(kind, inputs[0], outputs[0]);
    }
  });
}

}  // namespace ferrule::ops
