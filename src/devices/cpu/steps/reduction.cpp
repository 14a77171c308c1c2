// Operators that go along lanes: extremes, spreads, running totals and TopK.
#include "ops/reduction.hpp"

#include <algorithm>
#include <limits>

#include "base/system/checked_tasks.hpp"
#include "devices/cpu/planners.hpp"
#include "ops/scanning.hpp"
#include "ops/sorting.hpp"
#include "ops/spread.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

// 2 KB of each row at a time: enough to prefetch, and the results stay in the first level of cache.
constexpr int64_t kColumnsPerBlock = 512;

// What combines the results for the parts of a lane.
Fold merging(Fold fold) {
  if (fold == Fold::min || fold == Fold::first_match) return Fold::min;
  return fold == Fold::max ? fold : Fold::sum;
}

// Folds the lanes of f32 data, in steps that keep its layout.
class Folder {
 public:
  Folder(const Planning& planning, const Operand& input, const Axes& axes)
      : planning_(planning),
        data_(planning.without_short_rows(input, axes)),
        layout_(data_.view, axes) {
    data_ = planning.steps.in_order(data_, layout_.order);
  }

  const LaneLayout& layout() const { return layout_; }
  const Operand& data() const { return data_; }

  Operand fold(Fold kind, const std::optional<Operand>& centres = {}) const {
    // With too few blocks to share, each lane is folded in parts, and then those are.
    const int64_t blocks = layout_.outer * ceil_div(layout_.inner, kColumnsPerBlock);
    const int64_t parts =
        std::min(ceil_div(tasks_for(kind, layout_.length), blocks), layout_.length);
    Operand results = allocate(element::f32);
    std::vector<Operand> operands{
        data_, parts == 1 ? results : planning_.allocate(View::dense({layout_.lanes() * parts}))};
    if (centres) operands.push_back(planning_.steps.in_order(*centres, layout_.order));
    add_step(kind, operands, layout_.length, parts);
    if (parts > 1) add_step(merging(kind), {operands[1], results}, parts, 1);
    return results;
  }

  /// Adds a step that gives each lane the result `function(frame, lane)`.
  template <class T = float>
  Operand finish(std::vector<Operand> operands, auto function) const {
    constexpr int64_t cycles_per_lane = 10;
    const int64_t lanes = layout_.lanes(), tasks = planning_.tasks_for(lanes * cycles_per_lane);
    operands.push_back(allocate(element::from<T>()));
    planning_.steps.add_step("fold", operands, [=, last = operands.size() - 1](const Frame& frame) {
      frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
        const Interval own = even_part(lanes, tasks, task);
        T* results = frame.data<T>(last);
        for (int64_t lane = own.begin; lane < own.end; ++lane)
          results[lane] = function(frame, lane);
      });
    });
    return operands.back();
  }

 private:
  Operand allocate(element::Type type) const {
    return planning_.steps.allocate(type, View::dense(layout_.reduced_shape, layout_.order));
  }

  int64_t tasks_for(Fold kind, int64_t length) const {
    const int64_t passes = kind == Fold::exponentials ? 3 : 1;
    return planning_.tasks_for(Hardware::cycles_to_stream(layout_.lanes() * length * passes));
  }

  // Operands: the data, results as [outer, parts, inner], and perhaps centres.
  void add_step(Fold kind, const std::vector<Operand>& operands, int64_t length,
                int64_t parts) const {
    const Kernels* kernels = planning_.hardware.kernels;
    const int64_t inner = layout_.inner, blocks_per_part = ceil_div(inner, kColumnsPerBlock);
    const int64_t blocks = layout_.outer * parts * blocks_per_part;
    const int64_t tasks = std::min(tasks_for(kind, length), blocks);
    const auto run_task = [=](const Frame& frame, Interval own) {
      const auto centres = [all = frame.data(2)](int64_t lane) {
        return all == nullptr ? all : all + lane;
      };
      if (inner == 1 && parts == 1) {
        return kernels->fold_rows({kind,
                                   {frame.data(0) + own.begin * length, length},
                                   {own.size(), length},
                                   centres(own.begin),
                                   frame.data(1) + own.begin});
      }
      for (int64_t block = own.begin; block < own.end; ++block) {
        const int64_t part = block / blocks_per_part, outer = part / parts;
        const int64_t column = block % blocks_per_part * kColumnsPerBlock;
        const Interval range = even_part(length, parts, part % parts);
        const Extent extent =
            inner == 1 ? Extent{1, range.size()}
                       : Extent{range.size(), std::min(kColumnsPerBlock, inner - column)};
        const FoldedLanes lanes{
            kind,
            {frame.data(0) + (outer * length + range.begin) * inner + column, inner},
            extent,
            centres(outer * inner + column),
            frame.data(1) + part * inner + column,
            range.begin};
        inner == 1 ? kernels->fold_rows(lanes) : kernels->fold_columns(lanes);
      }
    };
    planning_.steps.add_step("fold", operands, [=](const Frame& frame) {
      frame.team.for_each(tasks, [&](int64_t task, int /*thread*/) {
        run_task(frame, even_part(blocks, tasks, task));
      });
    });
  }

  const Planning& planning_;
  Operand data_;
  LaneLayout layout_;
};

Operand plan_norm(const Folder& folder) {
  const auto root = [length = folder.layout().length, inner = folder.layout().inner](
                        const Frame& frame, int64_t lane) {
    // Above this, squares that vanished in f32 were too small to count.
    constexpr float safe = 1e-24F;
    const float sum = frame.data(0)[lane];
    if (sum >= safe && std::isfinite(sum)) return std::sqrt(sum);
    const float* x = frame.data(1) + lane / inner * length * inner + lane % inner;
    double wide = 0;
    for (int64_t i = 0; i < length; ++i) wide += double{x[i * inner]} * x[i * inner];
    return static_cast<float>(std::sqrt(wide));
  };
  return folder.finish({folder.fold(Fold::squared_distances), folder.data()}, root);
}

Operand plan_spread(const Planning& planning, const ops::Spread& op, const NodeTask& node) {
  const Folder folder(planning, node.inputs[0], op.axes);
  if (op.kind == ops::Spread::Kind::norm) return plan_norm(folder);
  const Operand& centres = node.inputs[1];
  if (op.kind == ops::Spread::Kind::variance) {
    const auto count = static_cast<float>(folder.layout().length);
    return folder.finish(
        {folder.fold(Fold::squared_distances, centres)},
        [=](const Frame& frame, int64_t lane) { return frame.data(0)[lane] / count; });
  }
  return folder.finish(
      {folder.fold(Fold::match_count, centres), folder.fold(Fold::exponentials, centres)},
      [](const Frame& frame, int64_t lane) {
        return ops::log_of_sum(frame.data(0)[lane], frame.data(1)[lane]);
      });
}

Operand plan_arg_extreme(const Planning& planning, const ops::ArgExtreme& op,
                         const Operand& input) {
  const Folder folder(planning, input, {op.axis});
  const Operand extremes =
      folder.fold(op.kind == ops::ArgExtreme::Kind::max ? Fold::max : Fold::min);
  return folder.finish<int64_t>(
      {folder.fold(Fold::first_match, extremes)},
      [](const Frame& frame, int64_t lane) { return static_cast<int64_t>(frame.data(0)[lane]); });
}

std::optional<Operand> plan_folds(const Planning& planning, const NodeTask& node) {
  const Operand& input = node.inputs[0];
  if (input.type != element::f32) return std::nullopt;
  if (const auto* op = node.op.as<ops::Spread>()) return plan_spread(planning, *op, node);
  using Kind = ops::Reduce::Kind;
  if (const auto* op = node.op.as<ops::Reduce>();
      op != nullptr && (op->kind == Kind::min || op->kind == Kind::max)) {
    return Folder(planning, input, op->axes).fold(op->kind == Kind::max ? Fold::max : Fold::min);
  }
  constexpr int64_t most_exact_index = int64_t{1} << std::numeric_limits<float>::digits;
  if (const auto* op = node.op.as<ops::ArgExtreme>();
      op != nullptr && !op->prefers_last && input.shape()[op->axis] <= most_exact_index) {
    return plan_arg_extreme(planning, *op, input);
  }
  return std::nullopt;
}

// Shares the lanes of `input` among threads. Each runs the reference kernel of `op`, which goes
// along axis 1 of [outer, length, inner].
std::vector<Operand> plan_lanes(const Planning& planning, const NodeTask& node,
                                const Operand& input, const Axes& axes, const Op& op) {
  const LaneLayout layout(input.view, axes);
  std::vector<Operand> operands{planning.steps.in_order(input, layout.order)};
  for (const ValueInfo& output : node.outputs) {
    operands.push_back(
        planning.steps.allocate(output.type, View::dense(to_shape(output.shape), layout.order)));
  }
  struct Slab {
    element::Type type;
    int64_t length;
  };
  std::vector<Slab> slabs;
  slabs.reserve(operands.size());
  for (const Operand& operand : operands)
    slabs.push_back({operand.type, operand.view.size() / layout.lanes()});

  constexpr int64_t cycles_per_element = 2;
  const int64_t outer = layout.outer, inner = layout.inner;
  const int64_t tasks = std::min(planning.tasks_for(input.view.size() * cycles_per_element), outer);
  planning.steps.add_step("lanes", operands, [=](const Frame& frame) {
    for_each_checked(frame.team, tasks, [&](int64_t task) {
      const Interval own = even_part(outer, tasks, task);
      constexpr size_t most_operands = 3;
      std::array<std::array<int64_t, 3>, most_operands> shapes{};
      std::array<Array, most_operands> arrays;
      for (size_t i = 0; i < slabs.size(); ++i) {
        const auto [type, length] = slabs[i];
        shapes.at(i) = {own.size(), length, inner};
        arrays.at(i) = {
            type, shapes[i],
            frame.data<std::byte>(i) + own.begin * length * inner * element::size_of(type)};
      }
      op.evaluate(Arrays(arrays).first(1), Arrays(arrays).subspan(1, slabs.size() - 1));
    });
  });
  return {operands.begin() + 1, operands.end()};
}

template <class AxisOp>
std::vector<Operand> plan_along_axis(const Planning& planning, const NodeTask& node,
                                     const Operand& input, AxisOp op) {
  const Axes axes{std::exchange(op.axis, 1)};
  return plan_lanes(planning, node, input, axes, op);
}

}  // namespace

Operand plan_norm_of_columns(const Planning& planning, const ops::LayerNorm& op,
                             const Operand& input) {
  const Folder folder(planning, input, {std::ssize(input.shape()) - 1});
  const auto count = static_cast<float>(input.shape().back());
  const Operand means =
      folder.finish({folder.fold(Fold::sum)},
                    [=](const Frame& frame, int64_t lane) { return frame.data(0)[lane] / count; });
  const Operand factors = folder.finish(
      {folder.fold(Fold::squared_distances, means)}, [=](const Frame& frame, int64_t lane) {
        return 1 / std::sqrt(frame.data(0)[lane] / count + op.epsilon);
      });
  const Chain scaling{{{ops::Binary{ops::Binary::Kind::subtract}, {0, 1}},
                       {ops::Binary{ops::Binary::Kind::multiply}, {3, 2}}}};
  return plan_chain(planning, scaling, std::array{folder.data(), means, factors}, input.shape());
}

std::vector<Operand> plan_reduction(const Planning& planning, const NodeTask& node) {
  if (node.inputs.empty() || node.inputs[0].view.size() == 0) return {};
  if (const auto result = plan_folds(planning, node)) return {*result};
  const Operand& input = node.inputs[0];
  if (const auto* op = node.op.as<ops::Reduce>()) {
    return plan_lanes(planning, node, input, op->axes, ops::Reduce{op->kind, {1}});
  }
  if (const auto* op = node.op.as<ops::ArgExtreme>())
    return plan_along_axis(planning, node, input, *op);
  if (const auto* op = node.op.as<ops::RunningTotal>())
    return plan_along_axis(planning, node, input, *op);
  if (const auto* op = node.op.as<ops::TopK>()) {
    return plan_along_axis(planning, node, planning.with_innermost(input, op->axis), *op);
  }
  return {};
}

}  // namespace ferrule::cpu
