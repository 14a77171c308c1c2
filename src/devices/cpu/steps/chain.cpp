// Elementwise chains, run a block at a time: short rows together, long ones in pieces.
#include "devices/cpu/steps/chain.hpp"

#include <algorithm>

#include "base/strided_loop.hpp"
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

std::vector<Operand> chain_operands(const Planning& planning, std::span<const Operand> inputs,
                                    const Shape& shape, const Axes& order) {
  std::vector<Operand> operands;
  for (const Operand& input : inputs) {
    const int64_t step = StridedLoop{input.view.broadcast(shape).transposed(order)}.steps()[0];
    operands.push_back(
        step == 0 || step == 1
            ? input
            : planning.steps.in_order(input, order_for_rank(order, input.view.rank())));
  }
  return operands;
}

int64_t chain_scratch_bytes(const Chain& chain) {
  return std::ssize(chain.links) * kBlockFloats * kFloatBytes;
}

void run_chain(const Kernels& kernels, const Chain& chain, std::span<const Source> inputs,
               Target output, Extent extent, float* scratch) {
  const Extent most =
      chain.links.size() == 1
          ? extent
          : Extent{std::max<int64_t>(kBlockFloats / extent.columns, 1), kBlockFloats};
  std::array<Source, kMaxArguments> arguments;
  for (int64_t row = 0; row < extent.rows; row += most.rows) {
    for (int64_t column = 0; column < extent.columns; column += most.columns) {
      for (size_t i = 0; i < inputs.size(); ++i) arguments[i] = inputs[i].at(row, column);
      run_block(
          kernels, chain, arguments, inputs.size(), output.at(row, column),
          {std::min(most.rows, extent.rows - row), std::min(most.columns, extent.columns - column)},
          scratch);
    }
  }
}

Operand plan_chain(const Planning& planning, const Chain& chain, std::span<const Operand> inputs,
                   const Shape& shape, const std::optional<Place>& place) {
  const Kernels* kernels = planning.hardware.kernels;
  const Axes order = order_of_largest(inputs, shape);
  std::vector<Operand> operands = chain_operands(planning, inputs, shape, order);
  operands.push_back(planning.steps.allocate(element::f32, shape, order, place));
  std::vector<View> views;
  views.reserve(operands.size());
  for (const Operand& operand : operands) {
    views.push_back(operand.view.broadcast(shape).transposed(order));
  }

  const StridedLoop elements(views);
  const StridedLoop rows = elements.over_runs();
  const int64_t columns = elements.run_length();
  const int64_t cycles = Hardware::cycles_to_stream(elements.size() * std::ssize(operands) +
                                                    elements.size() * std::ssize(chain.links) / 2);
  const int64_t tasks = planning.tasks_for(cycles);
  // Tasks take whole rows, unless those are long.
  const int64_t pieces_per_row = ceil_div(columns, kBlockFloats);

  const auto run_task = [=, input_count = inputs.size()](const Frame& frame, int64_t task,
                                                         float* scratch) {
    const auto run_at = [&](const StridedLoop::Offsets& offsets, int64_t column, Extent extent) {
      std::array<Source, StridedLoop::kMaxOperands> sources;
      for (size_t i = 0; i < input_count; ++i) {
        sources[i] = Source(frame.data(i) + offsets[i], rows.steps()[i], elements.steps()[i] == 0)
                         .at(0, column);
      }
      const Target target{frame.data(input_count) + offsets[input_count],
                          rows.steps()[input_count]};
      run_chain(*kernels, chain, std::span(sources).first(input_count), target.at(0, column),
                extent, scratch);
    };
    const Interval pieces = even_part(rows.size() * pieces_per_row, tasks, task);
    if (pieces_per_row == 1) {
      return rows.for_each_run(pieces, [&](const StridedLoop::Offsets& offsets, int64_t count) {
        run_at(offsets, 0, {count, columns});
      });
    }
    for (int64_t piece = pieces.begin, count = 0; piece < pieces.end; piece += count) {
      const auto [row, part] = std::div(piece, pieces_per_row);
      count = std::min(pieces_per_row - part, pieces.end - piece);
      const int64_t column = part * kBlockFloats;
      run_at(rows.offsets_at(row), column, {1, std::min(count * kBlockFloats, columns - column)});
    }
  };
  const auto run = [=](const Frame& frame) {
    frame.team.for_each(
        tasks, [&](int64_t task, int thread) { run_task(frame, task, frame.scratch(thread)); });
  };
  planning.steps.add_step("chain", operands, run, chain_scratch_bytes(chain));
  return operands.back();
}

}  // namespace ferrule::cpu
