#include "ops/determinant.hpp"

#include <algorithm>
#include <cmath>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

// The product of the pivots of a Gaussian elimination, which ruins the matrix.
double eliminate(double* matrix, int64_t size) {
  const auto row = [=](int64_t index) { return matrix + index * size; };
  // The exponent is kept apart, so that only the result can overflow.
  double fraction = 1;
  int exponent = 0;
  Checkpoints checkpoints;
  for (int64_t k = 0; k < size; ++k) {
    checkpoints.before(size * size);
    int64_t best = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(best)[k]) || std::isnan(row(i)[k])) best = i;
    }
    if (best != k) std::swap_ranges(row(k), row(k + 1), row(best));
    const double pivot = row(k)[k];
    int gained = 0;
    fraction = std::frexp(fraction * (best == k ? pivot : -pivot), &gained);
    exponent += gained;
    for (int64_t i = k + 1; i < size && pivot != 0; ++i) {
      const double factor = row(i)[k] / pivot;
      for (int64_t j = k + 1; j < size; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return std::ldexp(fraction, exponent);
}

}  // namespace

ValueInfo Determinant::infer(Inputs inputs) const {
  const Dims& shape = inputs[0].shape;
  require(shape.size() >= 2 && may_equal(shape.back(), shape[shape.size() - 2]),
          "expected square matrices, found {}", shape);
  return {require_real(inputs[0].type), {shape.begin(), shape.end() - 2}};
}

void Determinant::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t size = inputs[0].shape.back(), count = outputs[0].size();
  std::vector<double> matrix(size * size);
  visit_real(inputs[0].type, [&]<class T> {
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(inputs[0].data<T>() + i * matrix.size(), matrix.size(), matrix.begin());
      outputs[0].data<T>()[i] = eliminate(matrix.data(), size);
    }
  });
}

}  // namespace ferrule::ops
