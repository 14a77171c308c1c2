#include "devices/cpu/multiplier.hpp"

namespace ferrule::cpu {
namespace {

// Four lines of the cache: a share of a row that is still worth prefetching.
constexpr int64_t kLeastUnpackedColumns = 4 * kLineFloats;

/// The left side of a MatMul. Leading axes that the right side lacks only add rows to one product.
struct LeftSide {
  StridedLoop row_start;
  int64_t rows;  // of each product
  int64_t depth;

  Rows rows_from(const float* data, int64_t first, int64_t count, const float** table) const {
    row_start.for_each({first, first + count},
                       [data, entry = table](const auto& at) mutable { *entry++ = data + at[0]; });
    return {table, count, 1, depth};
  }
};

// Goes through the products of a layer, and gives for each an offset within `matrices`.
StridedLoop loop_over_products(const Layer& layer, const View& matrices) {
  const Shape& shape = layer.output_shape;
  return {matrices.size() == 1 ? View() : matrices.broadcast({shape.begin(), shape.end() - 2})};
}

View batch_of(const Operand& matrices) { return matrices.view.axes(0, matrices.view.rank() - 2); }

Operand plan_packed(const Planning& planning, const Layer& layer, const Operand& input,
                    const LeftSide& left) {
  const View& right = layer.weights.view;
  const Multiplier multiplier(planning, layer.weights, right, right.rank() - 2,
                              layer.has_dense_weights);
  const Operand packed = multiplier.plan(planning);
  const StridedLoop matrix_index =
      loop_over_products(layer, View::dense(batch_of(layer.weights).shape));
  const ProductTasks tasks(
      planning, {matrix_index.size(), left.rows, left.depth, layer.output_shape.back(), left.depth,
                 multiplier.arithmetic()});
  const int64_t scaled_bytes = multiplier.scratch_bytes(tasks.most_rows());

  const auto run = [=](const Frame& frame, const Destination& destination) {
    using Task = ProductTasks::Task;
    const auto first_row = [&](const Task& task) {
      return task.batch * left.rows + task.rows.begin;
    };
    const auto prepare = [&](const Task& task, int thread) {
      auto* table =
          reinterpret_cast<const float**>(frame.scratch<std::byte>(thread) + scaled_bytes);
      return multiplier.prepare(
          left.rows_from(frame.data(0), first_row(task), task.rows.size(), table), frame.data(1),
          frame.scratch(thread));
    };
    tasks.run(frame.team, prepare, [&](const Task& task, const Multiplier::Left& rows) {
      multiplier.multiply(rows, frame.data(1), task.columns, destination.at(first_row(task), 0),
                          matrix_index.offsets_at(task.batch)[0]);
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step(multiplier.name("product", "paired_product", "int16_product"), {input, packed}, run,
                scaled_bytes + tasks.most_rows() * int64_t{sizeof(float*)});
}

Operand plan_unpacked(const Planning& planning, const Layer& layer, const Operand& input,
                      const LeftSide& left, const Unpacked& unpacked) {
  const Kernels* kernels = planning.hardware.kernels;
  const StridedLoop matrices = loop_over_products(layer, batch_of(layer.weights));
  const int64_t columns = layer.output_shape.back();
  const int64_t wanted =
      planning.tasks_for(Hardware::cycles_to_stream(left.row_start.size() * left.depth * columns));
  const int64_t parts =
      std::min(ceil_div(wanted, matrices.size()), ceil_div(columns, kLeastUnpackedColumns));
  const int64_t pieces = matrices.size() * parts, tasks = std::min(wanted, pieces);

  const auto run = [=](const Frame& frame, const Destination& destination) {
    frame.team.for_each(tasks, [&](int64_t task, int thread) {
      const Interval own = even_part(pieces, tasks, task);
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        const auto [product, part] = std::div(piece, parts);
        const int64_t first = product * left.rows;
        const Interval range = even_part(columns, parts, part, kLeastUnpackedColumns);
        unpacked.multiply(
            *kernels,
            left.rows_from(frame.data(0), first, left.rows, frame.scratch<const float*>(thread)),
            frame.data(1) + matrices.offsets_at(product)[0], range,
            destination.output.at(first, 0));
        destination.at(first, range.begin).apply_epilogue(*kernels, {left.rows, range.size()});
      }
    });
  };
  return LayerOutput(planning, layer, all_axes(layer.output_shape.size()))
      .add_step("unpacked_product", {input, layer.weights}, run,
                left.rows * int64_t{sizeof(float*)});
}

}  // namespace

Operand plan_matmul(const Planning& planning, const Layer& layer) {
  const Shape& shape = layer.output_shape;
  const Operand input = planning.with_innermost(layer.input, std::ssize(layer.input.shape()) - 1);
  const View row_starts =
      input.view.axes(0, input.view.rank() - 1).broadcast({shape.begin(), shape.end() - 1});
  const bool is_one_product = batch_of(layer.weights).size() == 1;
  const LeftSide left{{row_starts},
                      is_one_product ? row_starts.size() : shape[shape.size() - 2],
                      input.shape().back()};

  // A weight is packed only once.
  const View& right = layer.weights.view;
  const auto unpacked =
      layer.weights.weight
          ? std::nullopt
          : Unpacked::for_rows(left.rows, right.axes(right.rank() - 2, right.rank()));
  return unpacked ? plan_unpacked(planning, layer, input, left, *unpacked)
                  : plan_packed(planning, layer, input, left);
}

}  // namespace ferrule::cpu
