#include "devices/cpu/quantized/code_operators.hpp"

#include <algorithm>

namespace ferrule::cpu {

CodeTable CodeTable::resigning(element::Type type) {
  CodeTable table{{}, type};
  for (size_t byte = 0; byte < table.results.size(); ++byte) table.results[byte] = byte ^ 0x80;
  return table;
}

void CodeTable::evaluate(Arrays inputs, Arrays outputs) const {
  std::ranges::transform(std::span(inputs[0].data<uint8_t>(), inputs[0].size()),
                         outputs[0].data<uint8_t>(), [&](uint8_t byte) { return results[byte]; });
}

ValueInfo CodeMap::infer(Inputs inputs) const {
  return {rounding ? element::u8 : element::f32,
          broadcast_shapes(inputs[0].shape, inputs[inputs.size() - 1].shape)};
}

Dims IntegerLayer::own_shape(Inputs inputs) const {
  const size_t count = has[weights] ? 2 : 1;
  const ValueInfo left{element::f32, inputs[0].shape}, right{element::f32, inputs[count - 1].shape};
  const std::array reals{&left, &right};
  return main.infer(Inputs(reals).first(count)).front().shape;
}

ValueInfo IntegerLayer::infer(Inputs inputs) const {
  Dims shape = own_shape(inputs);
  const Dim& columns = shape[column_axis(shape.size())];
  const Slots<ValueInfo> infos = slots<ValueInfo>(inputs);
  for (const Slot slot : kColumnSlots) {
    if (!has[slot]) continue;
    const Dim& length = infos[slot].shape[0];
    require(may_equal(length, 1) || may_equal(length, columns),
            "a scale, zero point or bias of the length {} does not suit {}", length, shape);
  }
  if (has[residual]) shape = broadcast_shapes(shape, infos[residual].shape);
  return {table ? table->type : type, std::move(shape)};
}

}  // namespace ferrule::cpu
