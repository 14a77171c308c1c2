// Concat and Pad, as copies into parts of a result that keeps its inputs' layout.
#include <algorithm>

#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

Operand plan_concat(const Planning& planning, const ops::Concat& op, const NodeTask& node) {
  const auto size = [](const Operand& input) { return input.view.size(); };
  const Operand& largest = *std::ranges::max_element(node.inputs, {}, size);
  Operand output =
      planning.steps.allocate(largest.type, View::dense(node.output_shape(), largest.view.order()));
  int64_t start = 0;
  for (const Operand& input : node.inputs) {
    const int64_t length = input.shape()[op.axis];
    planning.steps.copy(input, output.with(output.view.sliced(op.axis, start, length)));
    start += length;
  }
  return output;
}

Operand plan_pad(const Planning& planning, const Operand& input, const Shape& pads,
                 const Operand& filler, const Axes& order) {
  const size_t rank = input.view.rank();
  Shape shape = input.shape();
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] += pads[axis] + pads[rank + axis];
  Operand output = planning.steps.allocate(input.type, View::dense(shape, order));

  // The borders come off one axis at a time, until the input's place is left.
  View rest = output.view;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t before = pads[axis], length = input.shape()[axis];
    for (const View& border :
         {rest.sliced(axis, 0, before), rest.sliced(axis, before + length, pads[rank + axis])}) {
      planning.steps.copy(filler.with(filler.view.broadcast(border.shape)), output.with(border));
    }
    rest = rest.sliced(axis, before, length);
  }
  planning.steps.copy(input, output.with(rest));
  return output;
}

}  // namespace ferrule::cpu
