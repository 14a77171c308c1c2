#include "runtime/layouts.hpp"

#include <algorithm>
#include <utility>

namespace ferrule {

Axes order_of_largest(std::span<const Operand> inputs, const Shape& shape) {
  const auto own_elements = [](const Operand& input) {
    int64_t count = 1;
    for (size_t axis = 0; axis < input.view.rank(); ++axis) {
      count *= input.view.strides[axis] == 0 ? 1 : input.shape()[axis];
    }
    return std::pair(count, !input.weight);
  };
  return std::ranges::max_element(inputs, {}, own_elements)->view.broadcast(shape).order();
}

Axes order_of_gathered(int64_t axis, const Axes& data, const Axes& indices) {
  Axes order;
  for (const int64_t own : data) {
    if (own != axis) {
      order.push_back(own < axis ? own : own + std::ssize(indices) - 1);
      continue;
    }
    for (const int64_t index_axis : indices) order.push_back(axis + index_axis);
  }
  return order;
}

ConcatLayout::ConcatLayout(std::span<const Operand> inputs, int64_t axis, const Shape& shape) {
  const auto size = [](const Operand& input) { return input.view.size(); };
  whole = View::dense(shape, std::ranges::max_element(inputs, {}, size)->view.order());
  parts.reserve(inputs.size());
  int64_t start = 0;
  for (const Operand& input : inputs) {
    parts.push_back(whole.sliced(axis, start, input.shape()[axis]));
    start += input.shape()[axis];
  }
}

LaneLayout::LaneLayout(const View& view, const Axes& axes)
    : order(view.order()), reduced_shape(view.shape) {
  const auto is_kept = [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; };
  auto inner_axes = order.end();
  while (inner_axes != order.begin() &&
         (is_kept(inner_axes[-1]) || view.shape[inner_axes[-1]] == 1)) {
    inner *= view.shape[*--inner_axes];
  }
  std::stable_partition(order.begin(), inner_axes, is_kept);  // kept axes amid chosen ones move out
  for (const int64_t axis : axes) length *= std::exchange(reduced_shape[axis], 1);
  outer = element_count(reduced_shape) / inner;
}

}  // namespace ferrule
