#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "base/arithmetic.hpp"
#include "base/view.hpp"

namespace ferrule {

/// Walks several arrays of one shape together, in runs that are as long as their strides allow.
class StridedLoop {
 public:
  static constexpr size_t kMaxOperands = 8;
  /// One number of elements for each operand.
  using Offsets = std::array<int64_t, kMaxOperands>;

  /// Goes through the shape in row-major order. Offsets include the views' own.
  explicit StridedLoop(std::span<const View> operands);
  StridedLoop(std::initializer_list<View> operands)
      : StridedLoop(std::span(operands.begin(), operands.size())) {}

  int64_t size() const { return size_; }
  int64_t run_length() const { return axes_.front().length; }
  /// The distance between neighbours in a run.
  const Offsets& steps() const { return axes_.front().strides; }
  /// The offsets of the element with this row-major index.
  Offsets offsets_at(int64_t index) const;
  /// The loop over the first elements of this one's runs.
  StridedLoop over_runs() const;

  /// Calls `body(offsets, count)` for each run, or part of one, among these elements.
  void for_each_run(Interval elements, auto&& body) const {
    if (elements.size() <= 0) return;
    Position position;
    Offsets offsets = seek(elements.begin, position);
    for (int64_t left = elements.size(); left > 0;) {
      const int64_t count = std::min(run_length() - position[0], left);
      body(offsets, count);
      left -= count;
      start_next_run(position, offsets);
    }
  }
  void for_each_run(auto&& body) const { for_each_run({0, size_}, body); }

  /// Calls `body(offsets)` for each of these elements.
  void for_each(Interval elements, auto&& body) const {
    for_each_run(elements, [&](Offsets offsets, int64_t count) {
      for (; count > 0; --count, advance(offsets, steps(), 1)) body(offsets);
    });
  }
  void for_each(auto&& body) const { for_each({0, size_}, body); }

 private:
  using Position = std::array<int64_t, kMaxRank + 1>;
  struct Axis {
    int64_t length = 1;
    Offsets strides{};
  };

  void advance(Offsets& offsets, const Offsets& strides, int64_t times) const {
    for (size_t i = 0; i < operand_count_; ++i) offsets[i] += strides[i] * times;
  }
  Offsets seek(int64_t index, Position& position) const;

  void start_next_run(Position& position, Offsets& offsets) const {
    for (size_t axis = 0; axis + 1 < axes_.size(); ++axis) {
      advance(offsets, axes_[axis].strides, -position[axis]);
      position[axis] = 0;
      advance(offsets, axes_[axis + 1].strides, 1);
      if (++position[axis + 1] < axes_[axis + 1].length) return;
    }
  }

  SmallVector<Axis, 2> axes_;  // innermost first, never empty
  Offsets origin_{};
  size_t operand_count_;
  int64_t size_;
};

}  // namespace ferrule
