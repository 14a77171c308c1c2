#pragma once

#include <algorithm>

#include "graph/op.hpp"

namespace ferrule::ops {

/// For an input whose type and shape follow from the others'.
inline void require_tensor(const ValueInfo& input, element::Type type, const Dims& shape,
                           std::string_view what) {
  require(input.type == type && std::ranges::equal(input.shape, shape, may_equal),
          "{} must be {} {}, not {} {}", what, type, shape, input.type, input.shape);
}

}  // namespace ferrule::ops
