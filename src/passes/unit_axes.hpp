#pragma once

#include "graph/graph.hpp"
#include "ops/views.hpp"

namespace ferrule {

/// If `x` is another value with an axis of length 1 added at this index, that value.
inline Value without_unit_axis(Value x, int64_t axis) {
  if (!x.is<ops::Reshape>() || axis < 0 || x.shape()[axis] != 1) return {};
  Dims shape = x.shape();
  shape.erase(shape.begin() + axis);
  return x.input(0).shape() == shape ? x.input(0) : Value();
}

}  // namespace ferrule
