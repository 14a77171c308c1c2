#include "ops/normalization.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/lanes.hpp"

namespace ferrule::ops {

ValueInfo Softmax::infer(Inputs inputs) const {
  require_axis(axis, inputs[0]);
  return {require_real(inputs[0].type), inputs[0].shape};
}

void Softmax::evaluate(Arrays inputs, Arrays outputs) const {
  const Lanes lanes(inputs[0], axis);
  visit_real(inputs[0].type, [&]<class T> {
    const T* x = inputs[0].data<T>();
    T* y = outputs[0].data<T>();
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      const Lanes::Walk walk = lanes.walk(lane);
      T max = x[walk[0]];
      for (int64_t i = 1; i < lanes.length; ++i) max = std::max(max, x[walk[i]]);
      double sum = 0;
      for (int64_t i = 0; i < lanes.length; ++i) {
        y[walk[i]] = std::exp(x[walk[i]] - max);
        sum += y[walk[i]];
      }
      for (int64_t i = 0; i < lanes.length; ++i) y[walk[i]] /= sum;
    }
  });
}

ValueInfo LayerNorm::infer(Inputs inputs) const {
  const Dims& shape = inputs[0].shape;
  require_axis(0, inputs[0]);
  for (size_t i = 1; i < inputs.size(); ++i) {
    require(inputs[i].rank() == 1 && may_equal(inputs[i].shape[0], shape.back()),
            "a scale or bias of {} does not suit the input {}", inputs[i].shape, shape);
  }
  return {require_real(common_type(inputs)), shape};
}

void LayerNorm::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t size = inputs[0].size(), length = inputs[0].shape.back();
  const auto count = static_cast<double>(length);
  visit_real(inputs[0].type, [&]<class T> {
    const T* scale = inputs.size() > 1 ? inputs[1].data<T>() : nullptr;
    const T* bias = inputs.size() > 2 ? inputs[2].data<T>() : nullptr;
    for (int64_t start = 0; start < size; start += length) {
      const T* x = inputs[0].data<T>() + start;
      T* y = outputs[0].data<T>() + start;
      const double mean = subtracts_mean ? std::accumulate(x, x + length, 0.0) / count : 0;
      double squares = 0;
      for (int64_t i = 0; i < length; ++i) squares += (x[i] - mean) * (x[i] - mean);
      const double factor = 1 / std::sqrt(squares / count + epsilon);
      for (int64_t i = 0; i < length; ++i) {
        y[i] = (x[i] - mean) * factor * (scale ? scale[i] : 1) + (bias ? bias[i] : 0);
      }
    }
  });
}

}  // namespace ferrule::ops
