#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/arithmetic.hpp"
#include "ferrule/shape.hpp"

namespace ferrule {

/// Indices of axes: a selection or a permutation.
using Axes = Shape;

inline constexpr size_t kMaxRank = 32;

/// Throws if a length is negative, or the count is past any machine's memory.
int64_t element_count(std::span<const int64_t> shape);

/// 0, 1, ..., rank - 1.
Axes all_axes(size_t rank);
/// `order` with this axis moved to the end.
Axes ending_with(int64_t axis, Axes order);

/// The order of the axes of [batch, channels, spatial...] that kernels work in.
inline Axes channels_last(size_t rank) { return ending_with(1, all_axes(rank)); }

/// `shape`, with these lengths for its last two axes.
Shape with_matrices(Shape shape, int64_t rows, int64_t columns);

template <class List>
List permute(const List& items, const Axes& permutation) {
  List result;
  for (const int64_t axis : permutation) result.push_back(items[axis]);
  return result;
}

/// Where the elements of an array lie in a buffer. Strides and offset count elements.
///
/// Layout is nothing but strides: a channels-last image keeps its NCHW shape, and transposing,
/// slicing, broadcasting and most reshaping move no data.
struct View {
  Shape shape;
  Strides strides;
  int64_t offset = 0;

  /// Without gaps, in row-major order.
  static View dense(Shape shape);
  /// Without gaps, with the axes nested in `order`, outermost first.
  static View dense(Shape shape, const Axes& order);

  size_t rank() const { return shape.size(); }
  int64_t size() const { return element_count(shape); }
  bool is_dense() const { return is_dense(all_axes(rank())); }
  bool is_dense(const Axes& order) const;
  /// Without gaps, in any order.
  bool is_compact() const { return is_dense(order()); }
  /// From the lowest element in memory to past the highest, counted from the first.
  Interval reach() const;
  /// The axes by falling stride. Those that have no say (of length 1, or broadcast) stay in place.
  Axes order() const;

  /// The first element along all axes but those from `first` up to `last`.
  View axes(size_t first, size_t last) const;
  View transposed(const Axes& permutation) const;
  /// `target` is a shape that this one broadcasts to.
  View broadcast(const Shape& target) const;
  /// `count` positions of one axis, from `start`, `step` apart.
  View sliced(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// The same elements in the same row-major order, if strides can express that.
  std::optional<View> reshaped(const Shape& target) const;

  auto operator<=>(const View&) const = default;
};

}  // namespace ferrule
