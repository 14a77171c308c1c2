#include "ops/generation.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/dispatch.hpp"
#include "ops/accumulator.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

Dim count_constant_range(Inputs inputs) {
  // A long double holds any i64 exactly, and their difference without overflow.
  const auto number = [&](size_t i) -> long double {
    const Tensor& scalar = inputs[i].constant;
    if (element::is_real(inputs[i].type)) return to_vector<double>(scalar).front();
    return to_vector<int64_t>(scalar).front();
  };
  require(number(2) != 0, "a range's step is zero");
  const long double steps = (number(1) - number(0)) / number(2);
  // Real ranges are counted in double by the exporters: 1 / 0.1 must give 10.
  const long double count =
      std::ceil(element::is_real(inputs[0].type) ? static_cast<double>(steps) : steps);
  require(count < 0x1p48, "a range cannot have {} elements", static_cast<double>(count));
  return static_cast<int64_t>(std::max(count, 0.0L));
}

Dim count_range(Inputs inputs) {
  const ValueInfo &start = inputs[0], &limit = inputs[1], &step = inputs[2];
  if (start.constant && limit.constant && step.constant) return count_constant_range(inputs);
  if (!start.contents || !limit.contents || !step.constant) return Dim::unknown();
  const Dim& stride = step.contents.value().front();
  require(stride != 0, "a range's step is zero");
  const int64_t sign = stride.value() > 0 ? 1 : -1;
  const Dim distance = (limit.contents->front() - start.contents->front()) * sign;
  return floor_div(max(distance, 0) + stride * sign - 1, stride * sign);
}

}  // namespace

ValueInfo Range::infer(Inputs inputs) const {
  const element::Type type = common_type(inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(inputs[i].rank() == 0, "a range is given by scalars, not by {}", inputs[i].shape);
  }
  return {type, {count_range(inputs)}};
}

void Range::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t size = outputs[0].size();
  visit_number(outputs[0].type, [&]<class T> {
    const auto start = to_accumulator(*inputs[0].data<T>());
    const auto step = to_accumulator(*inputs[2].data<T>());
    for (int64_t i = 0; i < size; ++i) outputs[0].data<T>()[i] = start + i * step;
  });
}

ValueInfo Random::infer(Inputs inputs) const {
  const size_t rank = length_of_list(inputs[0], "the shape");
  return {require_real(type), inputs[0].contents.value_or(unknown_dims(rank))};
}

void Random::evaluate(Arrays /*inputs*/, Arrays outputs) const {
  std::mt19937_64 generator(next_seed->fetch_add(1));
  visit_real(type, [&]<class T> {
    const auto fill = [&](auto draw) {
      std::generate_n(outputs[0].data<T>(), outputs[0].size(), [&] { return draw(generator); });
    };
    distribution == Distribution::normal ? fill(std::normal_distribution<T>())
                                         : fill(std::uniform_real_distribution<T>());
  });
}

}  // namespace ferrule::ops
