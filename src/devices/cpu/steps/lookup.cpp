// Gathers, scatters, and pads that repeat the data: steps that fetch elements from other places.
#include <algorithm>

#include "base/system/checked_tasks.hpp"
#include "devices/cpu/planners.hpp"
#include "ops/indexed_copy.hpp"
#include "runtime/layouts.hpp"

namespace ferrule::cpu {
namespace {

ops::IndexedCopy copy_in_order(const Operand& items, ops::Addresses addresses, const Axes& order) {
  addresses.origins = addresses.origins.transposed(order);
  addresses.indices = addresses.indices.transposed(order);
  return {items.type, std::move(addresses), items.view.transposed(order)};
}

int64_t cycles_to_copy(const ops::IndexedCopy& copy) {
  constexpr int64_t cycles_per_index = 2;
  return Hardware::cycles_to_stream(2 * copy.block_count() * copy.block_size()) +
         copy.block_count() * cycles_per_index;
}

Operand plan_gather(const Planning& planning, const NodeTask& node, const ops::Addresses& addresses,
                    const Axes& order) {
  Operand items =
      planning.steps.allocate(node.outputs[0].type, View::dense(node.output_shape(), order));
  const ops::IndexedCopy copy = copy_in_order(items, addresses, order);
  const int64_t tasks = planning.tasks_for(cycles_to_copy(copy));
  planning.steps.add_step(
      "gather", {node.inputs[0], node.inputs[1], items}, [=](const Frame& frame) {
        for_each_checked(frame.team, tasks, [&](int64_t task) {
          copy.gather(frame.data<void>(0), frame.data<int64_t>(1), frame.data<void>(2),
                      even_part(copy.block_count(), tasks, task));
        });
      });
  return items;
}

// `inverse` is the gather that would read the updates back.
Operand plan_scatter(const Planning& planning, const NodeTask& node, const auto& inverse,
                     ops::ScatterReduction reduction) {
  const Operand &data = node.inputs[0], &indices = node.inputs[1], &updates = node.inputs[2];
  Operand output = planning.steps.allocate(data.type, View::dense(data.shape(), data.view.order()));
  planning.steps.copy(data, output);

  const ops::IndexedCopy copy(data.type, addresses_of(inverse, output.view, indices.view),
                              updates.view);
  const ops::DenseFunction combine = dense_function(reduction, data.type);
  // Every task reads all the indices, which only long blocks make up for.
  constexpr int64_t long_block = 32;
  const int64_t tasks =
      copy.block_size() < long_block
          ? 1
          : std::min<int64_t>(planning.tasks_for(cycles_to_copy(copy)), planning.steps.threads());
  const int64_t size = output.view.size();
  planning.steps.add_step("scatter", {output, indices, updates}, [=](const Frame& frame) {
    for_each_checked(frame.team, tasks, [&](int64_t task) {
      copy.scatter(frame.data<void>(0), frame.data<int64_t>(1), frame.data<void>(2), combine,
                   even_part(size, tasks, task));
    });
  });
  return output;
}

// The part of `region` that a border repeats. Its data are at the positions `kept` on this axis.
View source_of_border(ops::Pad::Mode mode, const View& region, size_t axis, Interval kept,
                      Interval border) {
  const bool is_before = border.begin < kept.begin;
  const int64_t edge = is_before ? kept.begin : kept.end - 1;
  if (mode == ops::Pad::Mode::edge) return region.sliced(axis, edge, border.size(), 0);
  if (mode == ops::Pad::Mode::reflect)
    return region.sliced(axis, 2 * edge - border.begin, border.size(), -1);
  return region.sliced(axis, border.begin + (is_before ? kept.size() : -kept.size()),
                       border.size());
}

// Each border is one copy, unless it crops the data or repeats them more than once.
std::vector<Operand> plan_repeating_pad(const Planning& planning, ops::Pad::Mode mode,
                                        const NodeTask& node) {
  const Operand& input = node.inputs[0];
  const Shape pads = to_shape(node.infos[1].contents.value());
  for (size_t i = 0; i < pads.size(); ++i) {
    const int64_t length = input.shape()[i % input.view.rank()];
    if (pads[i] < 0 || length == 0 || (mode != ops::Pad::Mode::edge && pads[i] >= length))
      return {};
  }
  const Axes order = input.view.order();
  const Operand output =
      planning.steps.allocate(input.type, View::dense(node.output_shape(), order));
  const auto kept_on = [&](int64_t axis) {
    return Interval{pads[axis], pads[axis] + input.shape()[axis]};
  };

  std::vector<View> regions{output.view};  // each leaves out the borders of one more axis
  for (const int64_t axis : order)
    regions.push_back(regions.back().sliced(axis, pads[axis], input.shape()[axis]));
  planning.steps.copy(input, output.with(regions.back()));
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t axis = order[i];
    const Interval kept = kept_on(axis);
    for (const Interval border :
         {Interval{0, kept.begin}, Interval{kept.end, output.shape()[axis]}}) {
      planning.steps.copy(output.with(source_of_border(mode, regions[i], axis, kept, border)),
                          output.with(regions[i].sliced(axis, border.begin, border.size())));
    }
  }
  return {output};
}

}  // namespace

std::vector<Operand> plan_lookup(const Planning& planning, const NodeTask& node) {
  const auto gather = [&](const auto& op, const Axes& order) {
    return plan_gather(planning, node, addresses_of(op, node.inputs[0].view, node.inputs[1].view),
                       order);
  };
  if (const auto* op = node.op.as<ops::Gather>()) {
    const Axes indices = all_axes(node.inputs[1].view.rank());
    return {gather(*op, order_of_gathered(op->axis, node.inputs[0].view.order(), indices))};
  }
  if (const auto* op = node.op.as<ops::GatherElements>())
    return {gather(*op, node.inputs[0].view.order())};
  if (const auto* op = node.op.as<ops::GatherND>())
    return {gather(*op, all_axes(node.outputs[0].rank()))};
  if (const auto* op = node.op.as<ops::ScatterElements>()) {
    return {plan_scatter(planning, node, ops::GatherElements{op->axis}, op->reduction)};
  }
  if (const auto* op = node.op.as<ops::ScatterND>()) {
    return {plan_scatter(planning, node, ops::GatherND{}, op->reduction)};
  }
  if (const auto* op = node.op.as<ops::Pad>();
      op != nullptr && op->mode != ops::Pad::Mode::constant) {
    return plan_repeating_pad(planning, op->mode, node);
  }
  return {};
}

}  // namespace ferrule::cpu
