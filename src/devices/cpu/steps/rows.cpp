// Softmax, LayerNorm and sums: operators that reduce along some axes.
#include <algorithm>

#include "base/strided_loop.hpp"
#include "devices/cpu/planners.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

// Reducing across lanes costs a row some 50 cycles: more than transposing this many elements there
// and back, once there are enough rows to pay for two more steps.
constexpr int64_t kShortRow = 12;
constexpr int64_t kManyRows = 64;
// A column is added up in one chain, whose rounding grows with its length.
constexpr int64_t kLongestColumn = 256;

// Adds a step that maps the rows along `axis` of the first operand to a result laid out like it.
// `kernel(frame, input, output, extent)` does some evenly spaced rows.
Operand plan_row_map(const Planning& planning, std::string_view name, std::vector<Operand> operands,
                     int64_t axis, auto kernel) {
  const Operand input = operands[0] = planning.with_innermost(operands[0], axis);
  const Axes order = ending_with(axis, input.view.order());
  operands.push_back(planning.allocate(View::dense(input.shape(), order)));
  const auto row_starts = [&](const Operand& of) {
    return of.view.transposed(order).axes(0, order.size() - 1);
  };
  const StridedLoop rows{row_starts(input), row_starts(operands.back())};
  const int64_t columns = input.shape()[axis];
  // Three passes over each row, and some 50 cycles between them.
  const int64_t cycles = rows.size() * (Hardware::cycles_to_stream(3 * columns) + 50);
  const int64_t tasks = std::min(planning.tasks_for(cycles), rows.size());

  planning.steps.add_step(name, operands, [=, result = operands.size() - 1](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      rows.for_each_run(even_part(rows.size(), tasks, task), [&](const auto& offsets,
                                                                 int64_t count) {
        kernel(frame, Source(frame.data(0) + offsets[0], rows.steps()[0]),
               Target{frame.data(result) + offsets[1], rows.steps()[1]}, Extent{count, columns});
      });
    });
  });
  return operands.back();
}

// Each lane of a vector has a column of its own.
Operand plan_softmax_of_columns(const Planning& planning, const Operand& given,
                                const LaneLayout& layout) {
  const Operand input = planning.steps.in_order(given, layout.order);
  Operand output = planning.allocate(input.view);
  const int64_t length = layout.length, inner = layout.inner, count = layout.lanes();
  const int64_t tasks =
      std::min(planning.tasks_for(input.view.size()), ceil_div(count, kLineFloats));
  planning.steps.add_step(
      "softmax", {input, output}, [=, kernels = planning.hardware.kernels](const Frame& frame) {
        frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
          const Interval own = even_part(count, tasks, task, kLineFloats);
          for (int64_t lane = own.begin, width = 0; lane < own.end; lane += width) {
            const int64_t start = lane / inner * length * inner + lane % inner;
            width = std::min(inner - lane % inner, own.end - lane);
            kernels->softmax_columns({frame.data(0) + start, inner}, frame.data(1) + start,
                                     {length, width});
          }
        });
      });
  return output;
}

}  // namespace

Operand Planning::without_short_rows(const Operand& operand, const Axes& axes) const {
  LaneLayout layout(operand.view, axes);
  if (layout.inner > 1 || layout.length > kShortRow || layout.outer < kManyRows) return operand;
  std::ranges::stable_partition(layout.order,
                                [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  return steps.in_order(operand, layout.order);
}

Operand plan_softmax(const Planning& planning, const ops::Softmax& op, const NodeTask& node) {
  const Operand input = planning.without_short_rows(node.inputs[0], {op.axis});
  if (const LaneLayout layout(input.view, {op.axis});
      layout.inner >= kLineFloats && layout.length <= kLongestColumn) {
    return plan_softmax_of_columns(planning, input, layout);
  }
  const auto kernel = [kernels = planning.hardware.kernels](const Frame&, Source logits,
                                                            Target output, Extent extent) {
    // As many rows at a time as are still in the first level of cache for their division.
    std::array<float, 64> shares;
    const int64_t block = std::clamp<int64_t>(2048 / extent.columns, 1, shares.size());
    for (int64_t row = 0; row < extent.rows; row += block) {
      const Extent part{std::min(block, extent.rows - row), extent.columns};
      kernels->exponentiate({logits.at(row, 0), output.at(row, 0), shares.data(), part});
      kernels->scale_rows(output.at(row, 0), part, shares.data());
    }
  };
  return plan_row_map(planning, "softmax", {input}, op.axis, kernel);
}

Operand plan_layer_norm(const Planning& planning, const ops::LayerNorm& op, const NodeTask& node) {
  // An instance norm that is spelt out goes along the pixels of what a convolution left.
  if (const View& view = node.inputs[0].view;
      node.inputs.size() == 1 && op.subtracts_mean && view.shape.back() >= kManyRows &&
      LaneLayout(view, {std::ssize(view.shape) - 1}).inner >= kLineFloats) {
    return plan_norm_of_columns(planning, op, node.inputs[0]);
  }
  std::vector<Operand> operands{node.inputs[0]};
  for (const Operand& parameter : node.inputs.subspan(1))
    operands.push_back(planning.steps.dense(parameter));
  const auto kernel = [op, kernels = planning.hardware.kernels, count = operands.size()](
                          const Frame& frame, Source input, Target output, Extent extent) {
    const auto parameter = [&](size_t index) {
      return index < count ? frame.data(index) : nullptr;
    };
    kernels->normalize(
        {input, output, extent, op.epsilon, op.subtracts_mean, parameter(1), parameter(2)});
  };
  return plan_row_map(planning, "layer_norm", operands, std::ssize(operands[0].shape()) - 1,
                      kernel);
}

Operand plan_sum(const Planning& planning, const Operand& data, const Axes& axes, bool averages) {
  const Operand input = planning.without_short_rows(data, axes);
  const Kernels* kernels = planning.hardware.kernels;
  const LaneLayout layout(input.view, axes);
  const int64_t summed = layout.length, inner = layout.inner;
  const Operand source = planning.steps.in_order(input, layout.order);
  Operand output = planning.allocate(View::dense(layout.reduced_shape, layout.order));

  const float factor = averages ? 1 / static_cast<float>(summed) : 1;
  const int64_t size = output.view.size();
  const int64_t grain = inner > 1 ? 2 * kernels->lanes : 1;
  const int64_t tasks =
      std::min({planning.tasks_for(Hardware::cycles_to_stream(source.view.size())),
                int64_t{planning.steps.threads()}, ceil_div(size, grain)});
  planning.steps.add_step("sum", {source, output}, [=](const Frame& frame) {
    frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
      const Interval own = even_part(size, tasks, task, grain);
      if (inner == 1) {
        return kernels->sum_rows({frame.data(0) + own.begin * summed, summed}, {own.size(), summed},
                                 factor, frame.data(1) + own.begin);
      }
      for (int64_t index = own.begin, count = 0; index < own.end; index += count) {
        const auto [outer, column] = std::div(index, inner);
        count = std::min(inner - column, own.end - index);
        kernels->sum_columns({frame.data(0) + outer * summed * inner + column, inner},
                             {summed, count}, factor, frame.data(1) + index);
      }
    });
  });
  return output;
}

}  // namespace ferrule::cpu
