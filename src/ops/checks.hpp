#pragma once

#include "graph/op.hpp"

// Checks that many shape rules share.
namespace ferrule::ops {

/// The type of the inputs from `first` on, which must all have the same.
inline element::Type common_type(Inputs inputs, size_t first = 0) {
  for (size_t i = first + 1; i < inputs.size(); ++i) {
    require(inputs[i].type == inputs[first].type, "the inputs' types differ: {} and {}",
            inputs[first].type, inputs[i].type);
  }
  return inputs[first].type;
}

inline element::Type require_real(element::Type type) {
  require(type == element::f32 || type == element::f64, "expected f32 or f64, found {}", type);
  return type;
}

inline void require_axis(int64_t axis, const ValueInfo& input) {
  require(axis >= 0 && axis < std::ssize(input.shape), "the shape {} has no axis {}", input.shape,
          axis);
}

/// The length of a vector of indices or lengths, which has to be fixed.
inline size_t length_of_list(const ValueInfo& list, std::string_view what) {
  require(list.type == element::i64 || list.type == element::i32,
          "{} must be integers, but the type is {}", what, list.type);
  require(list.rank() == 1 && list.shape[0].value() <= 2 * kMaxRank,
          "{} must be a short vector, but the shape is {}", what, list.shape);
  return list.shape[0].value();
}

}  // namespace ferrule::ops
