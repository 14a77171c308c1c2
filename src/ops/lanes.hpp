#pragma once

#include "base/tensor_access.hpp"

namespace ferrule::ops {

/// A dense array seen as [outer, length, inner] around one axis. A lane is one line along that
/// axis.
struct Lanes {
  int64_t outer;
  int64_t length;
  int64_t inner;  // also the distance between neighbours in a lane

  Lanes(const Array& array, size_t axis)
      : outer(array.size(0, axis)),
        length(array.shape[axis]),
        inner(array.size(axis + 1, array.rank())) {}

  int64_t count() const { return outer * inner; }
  /// The offset of a lane's first element. Lanes are counted in row-major order.
  int64_t start(int64_t lane) const { return lane / inner * length * inner + lane % inner; }
};

}  // namespace ferrule::ops
