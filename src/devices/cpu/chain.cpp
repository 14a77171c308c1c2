// Elementwise chains, run a block at a time: short rows together, long ones in pieces.
#include <algorithm>

#include "base/strided_loop.hpp"
#include "devices/cpu/planners.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

// 2 KB: a dozen links' blocks fit the first level of cache, and a call's cost is lost in one.
constexpr int64_t kBlockFloats = 512;
constexpr size_t kMaxArguments = 32;

// The part of `order` that concerns an operand of a lower rank.
Axes order_for_rank(const Axes& order, size_t rank) {
  Axes own;
  const auto missing = static_cast<int64_t>(order.size() - rank);
  for (const int64_t axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return own;
}

void run_block(const Kernels& kernels, const Chain& chain, std::span<Source> arguments,
               size_t input_count, Target output, Extent block, float* scratch) {
  for (size_t i = 0; i < chain.links.size(); ++i) {
    const auto& [op, numbers] = chain.links[i];
    const Target result =
        i + 1 == chain.links.size() ? output : Target{scratch + i * kBlockFloats, block.columns};
    if (const auto* unary = std::get_if<ops::Unary>(&op)) {
      kernels.unary(*unary, arguments[numbers[0]], result, block);
    } else {
      kernels.binary(std::get<ops::Binary>(op), arguments[numbers[0]], arguments[numbers[1]],
                     result, block);
    }
    arguments[input_count + i] = result;
  }
}

}  // namespace

Operand plan_chain(const Planning& planning, const Chain& chain, std::span<const Operand> inputs,
                   const Shape& shape) {
  const Kernels* kernels = planning.hardware.kernels;
  const Axes order = order_of_largest(inputs, shape);
  Operand output = planning.allocate(View::dense(shape, order));
  const auto in_loop_order = [&](const Operand& operand) {
    return operand.view.broadcast(shape).transposed(order);
  };

  std::vector<Operand> operands;
  std::vector<View> views;
  for (const Operand& input : inputs) {
    const int64_t step = StridedLoop{in_loop_order(input)}.steps()[0];
    operands.push_back(
        step == 0 || step == 1
            ? input
            : planning.steps.in_order(input, order_for_rank(order, input.view.rank())));
    views.push_back(in_loop_order(operands.back()));
  }
  operands.push_back(output);
  views.push_back(in_loop_order(output));

  const StridedLoop elements(views);
  const StridedLoop rows = elements.over_runs();
  const int64_t columns = elements.run_length();
  const int64_t cycles = Hardware::cycles_to_stream(elements.size() * std::ssize(operands) +
                                                    elements.size() * std::ssize(chain.links) / 2);
  const int64_t tasks = planning.tasks_for(cycles);
  // Tasks take whole rows, unless those are long.
  const int64_t pieces_per_row = ceil_div(columns, kBlockFloats);
  const int64_t rows_per_block = std::max<int64_t>(kBlockFloats / columns, 1);

  const auto run_task = [=, input_count = inputs.size()](const Frame& frame, int64_t task,
                                                         float* scratch) {
    const auto run_at = [&](const StridedLoop::Offsets& offsets, int64_t row, int64_t column,
                            Extent block) {
      std::array<Source, kMaxArguments> arguments;
      for (size_t i = 0; i < input_count; ++i) {
        arguments[i] = Source(frame.data(i) + offsets[i], rows.steps()[i], elements.steps()[i] == 0)
                           .at(row, column);
      }
      const Target target{frame.data(input_count) + offsets[input_count],
                          rows.steps()[input_count]};
      run_block(*kernels, chain, arguments, input_count, target.at(row, column), block, scratch);
    };
    const Interval pieces = even_part(rows.size() * pieces_per_row, tasks, task);
    if (pieces_per_row > 1) {
      for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
        const int64_t column = piece % pieces_per_row * kBlockFloats;
        run_at(rows.offsets_at(piece / pieces_per_row), 0, column,
               {1, std::min(kBlockFloats, columns - column)});
      }
      return;
    }
    rows.for_each_run(pieces, [&](const StridedLoop::Offsets& offsets, int64_t count) {
      for (int64_t row = 0; row < count; row += rows_per_block) {
        run_at(offsets, row, 0, {std::min(rows_per_block, count - row), columns});
      }
    });
  };
  const auto run = [=](const Frame& frame) {
    frame.team.for_each(
        tasks, [&](int64_t task, int thread) { run_task(frame, task, frame.scratch(thread)); });
  };
  planning.steps.add_step("chain", operands, run,
                          std::ssize(chain.links) * kBlockFloats * kFloatBytes);
  return output;
}

}  // namespace ferrule::cpu
