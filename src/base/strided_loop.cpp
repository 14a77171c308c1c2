#include "base/strided_loop.hpp"

#include "base/error.hpp"

namespace ferrule {

StridedLoop::StridedLoop(std::span<const View> operands)
    : axes_(1), operand_count_(operands.size()), size_(operands.front().size()) {
  const Shape& shape = operands.front().shape;
  require(shape.size() <= kMaxRank, "rank {} is past the limit of {}", shape.size(), kMaxRank);
  for (size_t i = 0; i < operand_count_; ++i) origin_.at(i) = operands[i].offset;

  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] <= 1) continue;
    Axis next{shape[axis]};
    Axis& inner = axes_.back();
    bool continues_inner = true;
    for (size_t i = 0; i < operand_count_; ++i) {
      next.strides[i] = operands[i].strides[axis];
      continues_inner &= next.strides[i] == inner.strides[i] * inner.length;
    }
    if (inner.length == 1) {
      inner = next;
    } else if (continues_inner) {
      inner.length *= next.length;
    } else {
      axes_.push_back(next);
    }
  }
}

StridedLoop::Offsets StridedLoop::offsets_at(int64_t index) const {
  Position position;
  return seek(index, position);
}

StridedLoop StridedLoop::over_runs() const {
  StridedLoop outer = *this;
  outer.size_ /= run_length();
  outer.axes_.erase(outer.axes_.begin());
  if (outer.axes_.empty()) outer.axes_.emplace_back();
  return outer;
}

StridedLoop::Offsets StridedLoop::seek(int64_t index, Position& position) const {
  Offsets offsets = origin_;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    position[axis] = index % axes_[axis].length;
    index /= axes_[axis].length;
    advance(offsets, axes_[axis].strides, position[axis]);
  }
  return offsets;
}

}  // namespace ferrule
