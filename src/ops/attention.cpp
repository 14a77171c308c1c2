#include "ops/attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"
#include "ops/flops.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"

namespace ferrule::ops {
namespace {

ValueInfo infer_pair(const auto& op, const ValueInfo& a, const ValueInfo& b) {
  const std::array pair{&a, &b};
  return op.infer({pair});
}

template <class... Operands>
Tensor compute(const auto& op, const Operands&... operands) {
  const std::array<ValueInfo, sizeof...(operands)> infos{
      ValueInfo{operands.type, to_dims(operands.view().shape)}...};
  std::array<const ValueInfo*, sizeof...(operands)> pointers{};
  std::ranges::transform(infos, pointers.begin(), [](const ValueInfo& info) { return &info; });
  const ValueInfo info = op.infer({pointers});
  Tensor result(info.type, to_shape(info.shape));
  if (result.get_size() > 0) op.evaluate(std::array{operands...}, std::array{array_of(result)});
  return result;
}

// All but `visible`.
size_t count_reals(const auto& inputs) {
  const size_t count = inputs.size();
  return count > 3 && inputs[count - 1].type == element::boolean ? count - 1 : count;
}

ValueInfo infer_scores(Inputs inputs) {
  ValueInfo scores = infer_pair(MatMul{}, inputs[0], inputs[1]);
  for (size_t i = 3; i < inputs.size(); ++i) {
    scores.shape = broadcast_shapes(scores.shape, inputs[i].shape);
  }
  return scores;
}

void update_each(const Tensor& tensor, auto function) {
  visit_real(tensor.get_element_type(), [&]<class T> {
    for (T& x : std::span(tensor.data<T>(), tensor.get_size())) x = function(x);
  });
}

Tensor apply_masks(const Attention& op, Arrays inputs, Tensor scores) {
  const size_t reals = count_reals(inputs);
  const auto add_mask = [&] {
    if (reals > 3) scores = compute(Binary{Binary::Kind::add}, array_of(scores), inputs[3]);
  };
  if (op.adds_mask_first) add_mask();
  if (reals < inputs.size()) {
    const Tensor filler = convert(make_tensor<float>({}, {op.filler}), inputs[0].type);
    scores = compute(Select{}, inputs[reals], array_of(scores), array_of(filler));
  }
  if (!op.adds_mask_first) add_mask();
  return scores;
}

// `masks` is what the masks make of scores that are all zero.
void zero_masked_rows(const Tensor& masks, const Tensor& weights) {
  const size_t keys = weights.get_shape().back();
  visit_real(weights.get_element_type(), [&]<class T> {
    for (size_t start = 0; start < weights.get_size(); start += keys) {
      const std::span row(masks.data<T>() + start, keys);
      if (std::ranges::count(row, -kInfinity) == std::ssize(row)) {
        std::fill_n(weights.data<T>() + start, keys, 0);
      }
    }
  });
}

}  // namespace

ValueInfo Attention::infer(Inputs inputs) const {
  require_real(common_type(inputs.first(count_reals(inputs))));
  return infer_pair(MatMul{}, infer_scores(inputs), inputs[2]);
}

void Attention::evaluate(Arrays inputs, Arrays outputs) const {
  const Tensor products = compute(MatMul{}, inputs[0], inputs[1]);
  update_each(products, [&](auto score) { return score * scale; });
  const Tensor scores = apply_masks(*this, inputs, products);
  const std::array in_place{array_of(scores)};
  if (scores.get_size() > 0)
    Softmax{std::ssize(scores.get_shape()) - 1}.evaluate(in_place, in_place);
  if (zeroes_nan_weights) {
    update_each(scores, [](auto weight) { return std::isnan(weight) ? 0 : weight; });
  }
  if (zeroes_masked_queries && inputs.size() > 3) {
    update_each(products, [](auto /*score*/) { return 0; });
    zero_masked_rows(apply_masks(*this, inputs, products), scores);
  }
  MatMul{}.evaluate(std::array{array_of(scores), inputs[2]}, outputs);
}

int64_t Attention::flops(Inputs inputs, const Shape& output) const {
  const int64_t keys = inputs[1].shape.back().value();
  const int64_t queries = element_count(std::span(output).first(output.size() - 1));
  return flops_of_sums(queries,
                       double(keys) * double(inputs[0].shape.back().value() + output.back()));
}

}  // namespace ferrule::ops
