// MatMul in f64 and in integers of 32 and 64 bits.
#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

std::vector<Operand> plan_wide_product(const Planning& planning, const NodeTask& node) {
  const element::Type type = node.outputs[0].type;
  const auto size = static_cast<int64_t>(element::size_of(type));
  if (!node.op.is<ops::MatMul>() || size < 4 || type == element::f32) return {};
  const Shape shape = node.output_shape();
  const std::vector operands{planning.steps.dense(node.inputs[0]),
                             planning.steps.dense(node.inputs[1]),
                             planning.steps.allocate(type, View::dense(shape))};
  const auto matrices_of = [&](const Operand& operand) {
    return operand.view.axes(0, operand.view.rank() - 2)
        .broadcast({shape.begin(), shape.end() - 2});
  };
  const StridedLoop products{matrices_of(operands[0]), matrices_of(operands[1])};
  const int64_t rows = shape[shape.size() - 2], columns = shape.back();
  const int64_t depth = operands[0].shape().back(), all_rows = products.size() * rows;
  // A vector holds half as many as of f32, and the kernel reaches about half the limit.
  const int64_t cycles = 4 * planning.hardware.cycles_to_multiply_add(all_rows * depth * columns);
  const int64_t tasks = std::min(planning.tasks_for(cycles), all_rows);

  const auto run = [=, kernels = planning.hardware.kernels](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval own = even_part(all_rows, tasks, task);
      for (int64_t row = own.begin, count = 0; row < own.end; row += count) {
        const StridedLoop::Offsets starts = products.offsets_at(row / rows);
        count = std::min(own.end - row, rows - row % rows);
        kernels->multiply_wide({type,
                                frame.data<std::byte>(0) + (starts[0] + row % rows * depth) * size,
                                frame.data<std::byte>(1) + starts[1] * size,
                                frame.data<std::byte>(2) + row * columns * size,
                                {count, columns},
                                depth});
      }
    });
  };
  planning.steps.add_step("wide_product", operands, run);
  return {operands.back()};
}

}  // namespace ferrule::cpu
