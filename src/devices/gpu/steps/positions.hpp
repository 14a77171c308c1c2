#pragma once

#include "devices/gpu/kernel_builder.hpp"

// For kernels whose threads each make one element, and need to know where it is on each axis.
namespace ferrule::gpu {

/// One index for each axis.
inline Indexing by_axis(const Operand& operand) {
  Indexing indexing;
  for (const int64_t axis : all_axes(operand.view.rank())) indexing.push_back({axis});
  return indexing;
}

/// Those after the batch and the channels.
inline Axes spatial_axes(size_t rank) {
  const Axes all = all_axes(rank);
  return {all.begin() + 2, all.end()};
}

/// The text once for each axis, whose number replaces `{0}`.
inline std::string for_axes(const Axes& axes, std::string_view text) {
  std::string all;
  for (const int64_t axis : axes) all += fmt::format(fmt::runtime(text), axis);
  return all;
}

/// Allocates the task's result, and runs the body for each element, in the first input's order.
/// The body gets the element's position as `at0`, `at1`, ..., and the statement `finish(value)`.
inline Operand launch_each_position(const Task& task, KernelBuilder& kernel,
                                    std::string_view body) {
  const View& input = task.node.inputs[0].view;
  const size_t rank = task.node.outputs[0].rank();
  const Axes order = input.rank() == rank ? input.order() : all_axes(rank);
  Operand result = task.allocate_result(order);
  kernel.store(task, result, by_axis(result));
  kernel.define("finish(value)",
                fmt::format("store({}value)", for_axes(all_axes(rank), "at{0}, ")));
  std::string source = "  u32 rest = i;\n";
  for (size_t place = rank; place-- > 1;) {
    kernel.number(fmt::format("positions{}", order[place]), result.shape()[order[place]]);
    source += fmt::format("  const int at{0} = rest % positions{0};\n  rest /= positions{0};\n",
                          order[place]);
  }
  if (rank > 0) source += fmt::format("  const int at{} = rest;\n", order[0]);
  kernel.launch_each(source.append(body), result.view.size());
  return result;
}

}  // namespace ferrule::gpu
