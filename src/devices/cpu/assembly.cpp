// Concat and Pad, as copies into parts of a result that keeps its inputs' layout.
#include "base/strided_copy.hpp"
#include "devices/cpu/planners.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

/// Copies into the parts of one result, as one step. A task takes the same share of every part, so
/// that it writes whole rows where the parts lie side by side.
class Assembly {
 public:
  explicit Assembly(const Operand& result) : operands_{result} {}

  /// `place` is a view of the result.
  void add(const Operand& source, const View& place) {
    if (place.size() == 0) return;
    operands_.push_back(source);
    copies_.emplace_back(source.type, source.view, place);
  }

  Operand plan(const Planning& planning) && {
    const Operand& result = operands_.front();
    const auto bytes = result.view.size() * static_cast<int64_t>(element::size_of(result.type));
    const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(2 * bytes / kFloatBytes));
    const auto run = [tasks, copies = std::move(copies_)](const Frame& frame) {
      frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
        for (size_t i = 0; i < copies.size(); ++i) {
          copies[i].run(frame.data<void>(1 + i), frame.data<void>(0),
                        even_part(copies[i].pieces(), tasks, task));
        }
      });
    };
    planning.steps.add_step("copy", operands_, run);
    return result;
  }

 private:
  std::vector<Operand> operands_;  // the result, and then the source of each copy
  std::vector<StridedCopy> copies_;
};

}  // namespace

Operand plan_concat(const Planning& planning, const ops::Concat& op, const NodeTask& node) {
  const ConcatLayout layout(node.inputs, op.axis, node.output_shape());
  Assembly assembly(planning.steps.allocate(node.outputs[0].type, layout.whole));
  for (size_t i = 0; i < node.inputs.size(); ++i) assembly.add(node.inputs[i], layout.parts[i]);
  return std::move(assembly).plan(planning);
}

Operand plan_pad(const Planning& planning, const Operand& input, const Shape& pads,
                 const Operand& filler, const Axes& order) {
  const size_t rank = input.view.rank();
  Shape shape = input.shape();
  for (size_t axis = 0; axis < rank; ++axis) shape[axis] += pads[axis] + pads[rank + axis];
  const Operand output = planning.steps.allocate(input.type, View::dense(shape, order));
  Assembly assembly(output);

  // The borders come off one axis at a time, until the input's place is left.
  View rest = output.view;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t before = pads[axis], length = input.shape()[axis];
    for (const View& border :
         {rest.sliced(axis, 0, before), rest.sliced(axis, before + length, pads[rank + axis])}) {
      assembly.add(filler.with(filler.view.broadcast(border.shape)), border);
    }
    rest = rest.sliced(axis, before, length);
  }
  assembly.add(input, rest);
  return std::move(assembly).plan(planning);
}

}  // namespace ferrule::cpu
