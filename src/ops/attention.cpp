#include "ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"

namespace ferrule::ops {
namespace {

ValueInfo infer_pair(const auto& op, const ValueInfo& a, const ValueInfo& b) {
  const std::array pair{&a, &b};
  return op.infer({pair});
}

Tensor evaluate_pair(const auto& op, const Array& a, const Array& b) {
  const auto info_of = [](const Array& x) { return ValueInfo{x.type, to_dims(x.view().shape)}; };
  Tensor result(a.type, to_shape(infer_pair(op, info_of(a), info_of(b)).shape));
  if (result.get_size() > 0) op.evaluate(std::array{a, b}, std::array{array_of(result)});
  return result;
}

ValueInfo infer_scores(Inputs inputs) {
  const ValueInfo scores = infer_pair(MatMul{}, inputs[0], inputs[1]);
  return inputs.size() > 3 ? infer_pair(Binary{Binary::Kind::add}, scores, inputs[3]) : scores;
}

void update_each(const Tensor& tensor, auto function) {
  visit_real(tensor.get_element_type(), [&]<class T> {
    for (T& x : std::span(tensor.data<T>(), tensor.get_size())) x = function(x);
  });
}

}  // namespace

ValueInfo Attention::infer(Inputs inputs) const {
  require_real(common_type(inputs));
  return infer_pair(MatMul{}, infer_scores(inputs), inputs[2]);
}

void Attention::evaluate(Arrays inputs, Arrays outputs) const {
  Tensor scores = evaluate_pair(MatMul{}, inputs[0], inputs[1]);
  update_each(scores, [&](auto score) { return score * scale; });
  if (inputs.size() > 3) {
    scores = evaluate_pair(Binary{Binary::Kind::add}, array_of(scores), inputs[3]);
  }
  const std::array in_place{array_of(scores)};
  if (scores.get_size() > 0)
    Softmax{std::ssize(scores.get_shape()) - 1}.evaluate(in_place, in_place);
  if (zeroes_nan_weights) {
    update_each(scores, [](auto weight) { return std::isnan(weight) ? 0 : weight; });
  }
  MatMul{}.evaluate(std::array{array_of(scores), inputs[2]}, outputs);
}

int64_t Attention::flops(Inputs inputs, const Shape& output) const {
  const int64_t scores = product(infer_scores(inputs).shape).value();
  return 2 * scores * (inputs[0].shape.back().value() + output.back());
}

}  // namespace ferrule::ops
