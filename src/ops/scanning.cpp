#include "ops/scanning.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/dispatch.hpp"
#include "ops/accumulator.hpp"
#include "ops/checks.hpp"
#include "ops/lanes.hpp"

namespace ferrule::ops {
namespace {

double log_add_exp(double a, double b) {
  // Equal infinities have no difference.
  return a == b ? a + std::numbers::ln2 : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// Goes along up to `kWidth` neighbouring lanes at once, so that it reads whole lines of the cache.
template <int64_t kWidth, class T>
void accumulate(const RunningTotal& op, const Array& input, T* output, Accumulator<T> initial,
                auto combine) {
  const Lanes lanes(input, op.axis);
  const bool is_exclusive = op.is_exclusive;
  const T* x = input.data<T>();
  for (int64_t lane = 0, width = 0; lane < lanes.count(); lane += width) {
    width = kWidth == 1 ? 1 : std::min(kWidth, lanes.inner - lane % lanes.inner);
    const Lanes::Walk walk = lanes.walk(lane, op.is_reversed);
    std::array<Accumulator<T>, kWidth> totals;
    std::fill_n(totals.begin(), width, initial);
    for (int64_t i = 0; i < lanes.length; ++i) {
      for (int64_t j = 0; j < width; ++j) {
        const Accumulator<T> before = totals[j];
        totals[j] = combine(before, to_accumulator(x[walk[i] + j]));
        output[walk[i] + j] = is_exclusive ? before : totals[j];
      }
    }
  }
}

template <class T>
void accumulate(const RunningTotal& op, const Array& input, T* output, Accumulator<T> initial,
                auto combine) {
  // A single total stays in a register, and 1,024 stay in the first level of cache.
  Lanes(input, op.axis).inner == 1 ? accumulate<1>(op, input, output, initial, combine)
                                   : accumulate<1024>(op, input, output, initial, combine);
}

}  // namespace

ValueInfo RunningTotal::infer(Inputs inputs) const {
  require_axis(axis, inputs[0]);
  require(inputs[0].type != element::boolean, "booleans have no total");
  if (kind == Kind::log_sum_exp) require_real(inputs[0].type);
  return {inputs[0].type, inputs[0].shape};
}

void RunningTotal::evaluate(Arrays inputs, Arrays outputs) const {
  visit_number(inputs[0].type, [&]<class T> {
    T* output = outputs[0].data<T>();
    if (kind == Kind::sum) return accumulate(*this, inputs[0], output, 0, std::plus());
    if (kind == Kind::product) return accumulate(*this, inputs[0], output, 1, std::multiplies());
    if constexpr (std::floating_point<T>) {
      accumulate(*this, inputs[0], output, -std::numeric_limits<T>::infinity(), log_add_exp);
    }
  });
}

ValueInfo ArgExtreme::infer(Inputs inputs) const {
  require_axis(axis, inputs[0]);
  Dims shape = inputs[0].shape;
  require(shape[axis] != 0, "axis {} of {} is empty, so it has no element to choose", axis, shape);
  shape[axis] = 1;
  return {element::i64, std::move(shape)};
}

void ArgExtreme::evaluate(Arrays inputs, Arrays outputs) const {
  const Lanes lanes(inputs[0], axis);
  visit_number(inputs[0].type, [&]<class T> {
    const T* x = inputs[0].data<T>();
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      const Lanes::Walk walk = lanes.walk(lane, prefers_last);
      int64_t winner = 0;
      T best = x[walk[0]];
      for (int64_t i = 1; i < lanes.length && !std::isnan(best); ++i) {
        const T next = x[walk[i]];
        if (kind == Kind::max ? next <= best : next >= best) continue;
        winner = i;
        best = next;
      }
      outputs[0].data<int64_t>()[lane] = prefers_last ? lanes.length - 1 - winner : winner;
    }
  });
}

ValueInfo NonZero::infer(Inputs inputs) const {
  const std::optional<Dims>& count = inputs[1].contents;
  return {element::i64, {std::ssize(inputs[0].shape), count ? count->front() : Dim::unknown()}};
}

void NonZero::evaluate(Arrays inputs, Arrays outputs) const {
  const Array& mask = inputs[0];
  const int64_t size = mask.size(), count = outputs[0].shape[1];
  for (int64_t element = 0, found = 0; element < size && found < count; ++element) {
    if (mask.data<uint8_t>()[element] == 0) continue;
    int64_t rest = element;
    for (size_t axis = mask.rank(); axis-- > 0; rest /= mask.shape[axis]) {
      outputs[0].data<int64_t>()[axis * count + found] = rest % mask.shape[axis];
    }
    ++found;
  }
}

}  // namespace ferrule::ops
