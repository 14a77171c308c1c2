#include "ops/packed_codes.hpp"

#include "base/arithmetic.hpp"
#include "ops/expected_tensor.hpp"

namespace ferrule::ops {

ValueInfo DequantizePacked::infer(Inputs inputs) const {
  require(inputs[0].rank() == 2, "expected a matrix of packed codes, found {}", inputs[0].shape);
  const int64_t blocks = ceil_div(depth, block_size);
  const Dim& columns = inputs[0].shape[1];
  require_tensor(inputs[0], element::u8, {blocks * block_size * bits / 8, columns}, "the codes");
  require_tensor(inputs[1], element::f32, {blocks, columns}, "the scales");
  require_tensor(inputs[2], element::f32, inputs[2].rank() == 0 ? Dims() : inputs[1].shape,
                 "the zero points");
  return {element::f32, {depth, columns}};
}

void DequantizePacked::evaluate(Arrays inputs, Arrays outputs) const {
  const int64_t columns = outputs[0].shape[1], zero_step = inputs[2].rank() == 0 ? 0 : 1;
  for (int64_t k = 0; k < depth; ++k) {
    const uint8_t* bytes = inputs[0].data<uint8_t>() + k * bits / 8 * columns;
    const float* scales = inputs[1].data<float>() + k / block_size * columns;
    const float* zeros = inputs[2].data<float>() + k / block_size * columns * zero_step;
    float* weights = outputs[0].data<float>() + k * columns;
    for (int64_t n = 0; n < columns; ++n) {
      const int code = (bytes[n] >> (k * bits % 8)) & ((1 << bits) - 1);
      weights[n] = (static_cast<float>(code) - zeros[n * zero_step]) * scales[n];
    }
  }
}

}  // namespace ferrule::ops
