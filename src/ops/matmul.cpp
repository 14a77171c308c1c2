#include "ops/matmul.hpp"

#include <algorithm>

#include "base/checkpoints.hpp"
#include "base/dispatch.hpp"
#include "base/strided_loop.hpp"
#include "ops/accumulator.hpp"
#include "ops/checks.hpp"
#include "ops/flops.hpp"

namespace ferrule::ops {
namespace {

// Where each of the array's matrices starts.
View matrices_of(const Array& array) {
  View view = array.view();
  view.shape.resize(array.rank() - 2);
  view.strides.resize(array.rank() - 2);
  return view;
}

template <class T>
void multiply(const T* a, const T* b, T* result, int64_t rows, int64_t depth, int64_t columns,
              Checkpoints& checkpoints) {
  std::vector<Accumulator<T>> sums(columns);
  for (int64_t row = 0; row < rows; ++row) {
    checkpoints.before(depth * columns);
    std::ranges::fill(sums, 0);
    for (int64_t k = 0; k < depth; ++k) {
      const auto factor = to_accumulator(a[row * depth + k]);
      for (int64_t column = 0; column < columns; ++column) {
        sums[column] += factor * b[k * columns + column];
      }
    }
    std::copy(sums.begin(), sums.end(), result + row * columns);
  }
}

}  // namespace

ValueInfo MatMul::infer(Inputs inputs) const {
  const Dims &a = inputs[0].shape, &b = inputs[1].shape;
  require(a.size() >= 2 && b.size() >= 2 && may_equal(a.back(), b[b.size() - 2]),
          "cannot multiply the matrices {} and {}", a, b);
  Dims shape = broadcast_shapes({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return {common_type(inputs), std::move(shape)};
}

void MatMul::evaluate(Arrays inputs, Arrays outputs) const {
  const Array &a = inputs[0], &b = inputs[1], &result = outputs[0];
  const View results = matrices_of(result);
  const StridedLoop loop{results, matrices_of(a).broadcast(results.shape),
                         matrices_of(b).broadcast(results.shape)};
  Checkpoints checkpoints;
  loop.for_each([&](const StridedLoop::Offsets& offsets) {
    visit_number(result.type, [&]<class T> {
      multiply(a.data<T>() + offsets[1], b.data<T>() + offsets[2], result.data<T>() + offsets[0],
               a.shape[a.rank() - 2], a.shape.back(), b.shape.back(), checkpoints);
    });
  });
}

int64_t MatMul::flops(Inputs inputs, const Shape& output) const {
  return flops_of_sums(element_count(output), inputs[0].shape.back().value());
}

}  // namespace ferrule::ops
