#include "ops/integer_products.hpp"

#include <algorithm>
#include <array>

#include "ops/quantization.hpp"

namespace ferrule::ops {
namespace {

std::vector<double> differences(const Array& codes, const Array& zero_point) {
  std::vector<double> numbers(codes.size()), zeros(zero_point.size());
  convert(codes, {element::f64, codes.shape, numbers.data()});
  convert(zero_point, {element::f64, zero_point.shape, zeros.data()});
  const View all = codes.view();
  StridedLoop{all, zero_point.view().broadcast(all.shape)}.for_each(
      [&](const StridedLoop::Offsets& at) { numbers[at[0]] -= zeros[at[1]]; });
  return numbers;
}

}  // namespace

template <class Product>
ValueInfo OnCodes<Product>::infer(Inputs inputs) const {
  for (size_t i = 0; i < 2; ++i) {
    const ValueInfo &codes = inputs[i], &zero_point = inputs[i + 2];
    require(is_byte(codes.type), "expected u8 or i8, found {}", codes.type);
    require(zero_point.type == codes.type, "the codes are {}, but their zero point is {}",
            codes.type, zero_point.type);
    require_parameter(zero_point, codes.shape);
  }
  const ValueInfo left{element::f32, inputs[0].shape}, right{element::f32, inputs[1].shape};
  const std::array factors{&left, &right};
  return {type, product.infer({factors}).shape};
}

// f64 holds every sum exactly.
template <class Product>
void OnCodes<Product>::evaluate(Arrays inputs, Arrays outputs) const {
  std::vector<double> left = differences(inputs[0], inputs[2]);
  std::vector<double> right = differences(inputs[1], inputs[3]), sums(outputs[0].size());
  const Array result{element::f64, outputs[0].shape, sums.data()};
  product.evaluate(std::array{Array{element::f64, inputs[0].shape, left.data()},
                              Array{element::f64, inputs[1].shape, right.data()}},
                   {&result, 1});
  if (type != element::i32) return convert(result, outputs[0]);
  std::ranges::transform(sums, outputs[0].data<int32_t>(), [](double sum) {
    return static_cast<int32_t>(static_cast<int64_t>(sum));
  });
}

template struct OnCodes<MatMul>;
template struct OnCodes<Conv>;

}  // namespace ferrule::ops
