// Concat and Pad, as copies into parts of a result that keeps its inputs' layout.
#include "base/strided_copy.hpp"
#include "devices/cpu/planners.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

bool lies_at(const Operand& operand, const Operand& place) {
  return operand.address.buffer == place.address.buffer &&
         operand.address.byte_offset == place.address.byte_offset && operand.view == place.view;
}

// The result of a Concat whose inputs already lie side by side.
std::optional<Operand> as_they_lie(std::span<const Operand> inputs, int64_t axis,
                                   const Shape& shape) {
  Operand whole = inputs.front().with({shape, inputs.front().view.strides});
  int64_t start = 0;
  for (const Operand& input : inputs) {
    const int64_t length = input.shape()[axis];
    if (!lies_at(input, whole.with(whole.view.sliced(axis, start, length)))) return std::nullopt;
    start += length;
  }
  return whole;
}

/// Copies into the parts of one result, as one step. A task takes the same share of every part, so
/// that it writes whole rows where the parts lie side by side.
class Assembly {
 public:
  explicit Assembly(const Operand& result) : operands_{result} {}

  /// `place` is a view of the result.
  void add(const Operand& source, const View& place) {
    if (place.size() == 0 || lies_at(source, operands_.front().with(place))) return;
    operands_.push_back(source);
    copies_.emplace_back(source.type, source.view, place);
    bytes_ += place.size() * element_size(source.type);
  }

  Operand plan(const Planning& planning) && {
    const Operand& result = operands_.front();
    if (copies_.empty()) return result;
    const int64_t tasks = planning.tasks_for(Hardware::cycles_to_stream(2 * bytes_ / kFloatBytes));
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
  int64_t bytes_ = 0;
};

}  // namespace

Operand plan_concat(const Planning& planning, const ops::Concat& op, const NodeTask& node) {
  const Shape shape = node.output_shape();
  if (auto whole = as_they_lie(node.inputs, op.axis, shape)) return std::move(*whole);
  const Operand whole =
      planning.steps.allocate(node.outputs[0].type, shape,
                              ConcatLayout(node.inputs, op.axis, shape).whole.order(), node.place);
  Assembly assembly(whole);
  int64_t start = 0;
  for (const Operand& input : node.inputs) {
    assembly.add(input, whole.view.sliced(op.axis, start, input.shape()[op.axis]));
    start += input.shape()[op.axis];
  }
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
