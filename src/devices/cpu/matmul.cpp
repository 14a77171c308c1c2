#include "devices/cpu/product.hpp"

namespace ferrule::cpu {

Operand plan_matmul(const Planning& planning, const Layer& layer) {
  const Hardware hardware = planning.hardware;
  const Shape& shape = layer.output_shape;
  const size_t rank = shape.size();
  const View& right = layer.weights.view;
  const int64_t depth = layer.input.shape().back(), columns = shape.back();
  const Operand input = planning.with_innermost(layer.input, std::ssize(layer.input.shape()) - 1);
  const Operand packed = Packing(planning, right, right.rank() - 2).plan(planning, layer.weights);

  // Leading axes that the right side lacks only add rows to one product.
  const View matrices = View::dense(right.axes(0, right.rank() - 2).shape);
  const Shape batch_shape(shape.begin(), shape.end() - 2);
  const StridedLoop matrix_index{matrices.size() == 1 ? View() : matrices.broadcast(batch_shape)};
  const StridedLoop row_start{
      input.view.axes(0, input.view.rank() - 1).broadcast({shape.begin(), shape.end() - 1})};
  const int64_t rows = row_start.size() / matrix_index.size();
  const int64_t matrix_size = packed_size(depth, columns, *hardware.kernels);
  const ProductTasks tasks(planning, {matrix_index.size(), rows, depth, columns});

  const auto run = [=](const Frame& frame, const Destination& destination) {
    frame.team.for_each(tasks.count(), [&](int64_t index, int thread) {
      const ProductTasks::Task task = tasks[index];
      const int64_t first = task.batch * rows + task.rows.begin;
      const float* left = frame.data(0);
      auto* const table = frame.scratch<const float*>(thread);
      row_start.for_each(
          {first, first + task.rows.size()},
          [left, entry = table](const auto& at) mutable { *entry++ = left + at[0]; });
      const float* weights = frame.data(1) + matrix_index.offsets_at(task.batch)[0] * matrix_size;
      multiply(hardware, {table, task.rows.size(), 1, depth}, {weights, depth, columns},
               task.columns, destination.at(first, 0));
    });
  };
  return LayerOutput(planning, layer, all_axes(rank))
      .add_step("product", {input, packed}, run, tasks.most_rows() * int64_t{sizeof(float*)});
}

}  // namespace ferrule::cpu
