// Pad, as copies into parts of a result that keeps its input's layout.
#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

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
