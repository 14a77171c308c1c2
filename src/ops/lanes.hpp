#pragma once

#include "base/tensor_access.hpp"

namespace ferrule::ops {

/// A dense array seen as [outer, length, inner] around one axis. A lane is a line along that axis.
struct Lanes {
  /// Gives the offset of each element of one lane.
  struct Walk {
    int64_t start;
    int64_t step;

    int64_t operator[](int64_t index) const { return start + index * step; }
  };

  int64_t outer;
  int64_t length;
  int64_t inner;

  Lanes(const Array& array, size_t axis)
      : outer(array.size(0, axis)),
        length(array.shape[axis]),
        inner(array.size(axis + 1, array.rank())) {}

  int64_t count() const { return outer * inner; }
  /// Lanes are counted in row-major order.
  Walk walk(int64_t lane, bool backwards = false) const {
    const int64_t first = lane / inner * length * inner + lane % inner;
    return backwards ? Walk{first + (length - 1) * inner, -inner} : Walk{first, inner};
  }
};

}  // namespace ferrule::ops
