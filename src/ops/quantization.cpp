#include "ops/quantization.hpp"

#include <algorithm>
#include <cmath>

#include "base/strided_loop.hpp"

namespace ferrule::ops {
namespace {

void require_single(const ValueInfo& input) {
  require(input.type == element::f32, "expected f32, found {}", input.type);
}

// The code as a byte, whether that is signed or not.
uint8_t nearest_code(float x, float scale, float zero_point, float least) {
  const float code = std::nearbyint(x / scale) + zero_point;
  return static_cast<uint8_t>(static_cast<int>(code > least ? std::min(code, least + 255) : least));
}

std::vector<float> floats_of(const Array& array) {
  std::vector<float> floats(array.size());
  convert(array, {element::f32, array.shape, floats.data()});
  return floats;
}

}  // namespace

void require_parameter(const ValueInfo& parameter, const Dims& shape) {
  require(parameter.rank() == 0 || parameter.rank() == shape.size(),
          "a scale or zero point of the shape {} does not suit {}", parameter.shape, shape);
  for (size_t axis = 0; axis < parameter.rank(); ++axis) {
    const Dim& length = parameter.shape[axis];
    require(may_equal(length, 1) || may_equal(length, shape[axis]),
            "a scale or zero point of the shape {} does not suit axis {} of {}", parameter.shape,
            axis, shape);
  }
}

ValueInfo Dequantize::infer(Inputs inputs) const {
  const ValueInfo& codes = inputs[0];
  require_single(inputs[1]);
  require(inputs[2].type == codes.type || inputs[2].type == element::f32,
          "the codes are {}, but their zero point is {}", codes.type, inputs[2].type);
  Dims blocks = codes.shape;
  if (block_size != 1) {
    require(block_size > 0 && axis >= 0 && axis < std::ssize(blocks),
            "{} has no blocks of {} on axis {}", blocks, block_size, axis);
    blocks[axis] = floor_div(blocks[axis] + (block_size - 1), block_size);
  }
  require_parameter(inputs[1], blocks);
  require_parameter(inputs[2], blocks);
  return {element::f32, codes.shape};
}

void Dequantize::evaluate(Arrays inputs, Arrays outputs) const {
  convert(inputs[0], outputs[0]);
  auto* const reals = outputs[0].data<float>();
  const auto* const scales = inputs[1].data<float>();
  const std::vector<float> zeros = floats_of(inputs[2]);
  const auto decode = [&](const View& codes, const View& scale, const View& zero) {
    const StridedLoop loop{codes, scale.broadcast(codes.shape), zero.broadcast(codes.shape)};
    const StridedLoop::Offsets steps = loop.steps();
    loop.for_each_run([&](const StridedLoop::Offsets& at, int64_t count) {
      for (int64_t i = 0; i < count; ++i) {
        float& x = reals[at[0] + i * steps[0]];
        x = (x - zeros[at[2] + i * steps[2]]) * scales[at[1] + i * steps[1]];
      }
    });
  };
  const View codes = outputs[0].view();
  if (block_size == 1) return decode(codes, inputs[1].view(), inputs[2].view());

  const int64_t length = codes.shape[axis];
  for (int64_t first = 0; first < length; first += block_size) {
    const auto of_block = [&](const Array& parameter) {
      const bool varies = parameter.rank() > 0 && parameter.shape[axis] > 1;
      return varies ? parameter.view().sliced(axis, first / block_size, 1) : parameter.view();
    };
    decode(codes.sliced(axis, first, std::min(block_size, length - first)), of_block(inputs[1]),
           of_block(inputs[2]));
  }
}

ValueInfo Quantize::infer(Inputs inputs) const {
  require_single(inputs[0]);
  require_single(inputs[1]);
  require(is_byte(inputs[2].type), "expected u8 or i8, found {}", inputs[2].type);
  require_parameter(inputs[1], inputs[0].shape);
  require_parameter(inputs[2], inputs[0].shape);
  return {inputs[2].type, inputs[0].shape};
}

void Quantize::evaluate(Arrays inputs, Arrays outputs) const {
  const View all = inputs[0].view();
  const std::vector<float> zeros = floats_of(inputs[2]);
  const float least = outputs[0].type == element::i8 ? -128 : 0;
  const StridedLoop loop{all, inputs[1].view().broadcast(all.shape),
                         inputs[2].view().broadcast(all.shape)};
  loop.for_each([&](const StridedLoop::Offsets& at) {
    outputs[0].data<uint8_t>()[at[0]] = nearest_code(
        inputs[0].data<float>()[at[0]], inputs[1].data<float>()[at[1]], zeros[at[2]], least);
  });
}

Coding Coding::spanning(float least, float greatest) {
  const float low = std::min(least, 0.0F), high = std::max(greatest, 0.0F);
  const float scale = low == high ? 1 : (high - low) / 255;
  return {scale, nearest_code(-low, scale, 0, 0)};
}

std::vector<ValueInfo> DynamicQuantize::infer(Inputs inputs) const {
  require_single(inputs[0]);
  return {{element::u8, inputs[0].shape}, {element::f32, {}}, {element::u8, {}}};
}

void DynamicQuantize::evaluate(Arrays inputs, Arrays outputs) const {
  const std::span reals(inputs[0].data<const float>(), inputs[0].size());
  float least = 0, greatest = 0;
  for (const float x : reals) {
    least = std::min(least, x);
    greatest = std::isnan(x) ? x : std::max(greatest, x);
  }
  const Coding coding = Coding::spanning(least, greatest);
  std::ranges::transform(reals, outputs[0].data<uint8_t>(), [&](float x) {
    return nearest_code(x, coding.scale, static_cast<float>(coding.zero_point), 0);
  });
  *outputs[1].data<float>() = coding.scale;
  *outputs[2].data<uint8_t>() = static_cast<uint8_t>(coding.zero_point);
}

}  // namespace ferrule::ops
