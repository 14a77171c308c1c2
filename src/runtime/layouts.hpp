#pragma once

#include <span>

#include "runtime/plan.hpp"

// How steps choose a layout that suits their inputs.
namespace ferrule {

/// For an elementwise result of this shape: the order of the input with the most elements of its
/// own.
Axes order_of_largest(std::span<const Operand> inputs, const Shape& shape);

/// For a Gather's result: the order of its data, in which the indices' axes take the place of
/// `axis`.
Axes order_of_gathered(int64_t axis, const Axes& data, const Axes& indices);

/// The result of a Concat, in the order of its largest input, and the part that each input fills.
struct ConcatLayout {
  View whole;
  std::vector<View> parts;

  ConcatLayout(std::span<const Operand> inputs, int64_t axis, const Shape& shape);
};

/// The order nearest to a view's own in which it is [outer, length, inner], with some chosen axes
/// making up `length`. A lane is a line along that.
struct LaneLayout {
  Axes order;
  /// The view's, with a length of 1 on the chosen axes.
  Shape reduced_shape;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  LaneLayout(const View& view, const Axes& axes);
  int64_t lanes() const { return outer * inner; }
};

}  // namespace ferrule
