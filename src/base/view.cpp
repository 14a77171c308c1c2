#include "base/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace ferrule {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t length : shape) {
    is_empty |= length == 0;
    const bool overflows = __builtin_mul_overflow(count, std::max<int64_t>(length, 1), &count);
    if (length < 0 || overflows || count > kMaxElements) [[unlikely]] {
      fail("the shape {} {}", Shape(shape.begin(), shape.end()),
           length < 0 ? "has a negative length" : "is too large: the limit is 2^48 elements");
    }
  }
  return is_empty ? 0 : count;
}

Axes all_axes(size_t rank) {
  Axes axes;
  for (size_t axis = 0; axis < rank; ++axis) axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

Axes ending_with(int64_t axis, Axes order) {
  erase(order, axis);
  order.push_back(axis);
  return order;
}

Shape with_matrices(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

View View::dense(Shape shape) {
  View view{shape, shape};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) view.strides[axis] = stride;
  return view;
}

View View::dense(Shape shape, const Axes& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return {std::move(shape), std::move(strides)};
}

bool View::is_dense(const Axes& order) const {
  int64_t expected = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (shape[axis] != 1 && strides[axis] != expected) return size() == 0;
    expected *= shape[axis];
  }
  return true;
}

Interval View::reach() const {
  Interval elements{0, 1};
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 0) return {};
    (strides[axis] < 0 ? elements.begin : elements.end) += strides[axis] * (shape[axis] - 1);
  }
  return elements;
}

Axes View::order() const {
  Axes order = all_axes(rank());
  Axes places;
  for (const int64_t axis : order) {
    if (shape[axis] != 1 && strides[axis] != 0) places.push_back(axis);
  }
  const auto rank_of = [&](int64_t axis) { return std::pair(-std::abs(strides[axis]), axis); };
  if (std::ranges::is_sorted(places, {}, rank_of)) return order;
  Axes sorted = places;
  std::ranges::sort(sorted, {}, rank_of);
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

View View::axes(size_t first, size_t last) const {
  const auto part = [&](const Shape& all) {
    const auto span = std::span(all).subspan(first, last - first);
    return Shape(span.begin(), span.end());
  };
  return {part(shape), part(strides), offset};
}

View View::transposed(const Axes& permutation) const {
  return {permute(shape, permutation), permute(strides, permutation), offset};
}

View View::broadcast(const Shape& target) const {
  View result{target, Strides(target.size()), offset};
  const size_t added = target.size() - rank();
  for (size_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] != 1) result.strides[added + axis] = strides[axis];
  }
  return result;
}

View View::sliced(size_t axis, int64_t start, int64_t count, int64_t step) const {
  View result = *this;
  result.shape[axis] = count;
  // What is empty may have no memory to point into.
  if (std::ranges::count(result.shape, 0) == 0) result.offset += start * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

std::optional<View> View::reshaped(const Shape& target) const {
  if (size() == 0) return dense(target);
  View result{target, Strides(target.size(), 1), offset};
  // From the innermost axis out, each target axis takes its length from a run of evenly spaced
  // elements, which grows by a source axis whenever it has too few left.
  size_t source = rank();
  int64_t run_length = 1;
  int64_t run_stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run_length % target[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run_length == 1) run_stride = strides[source];
      if (strides[source] != run_stride * run_length) return std::nullopt;
      run_length *= shape[source];
    }
    result.strides[axis] = run_stride;
    run_stride *= target[axis];
    run_length /= target[axis];
  }
  return result;
}

}  // namespace ferrule
