#pragma once

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "ferrule/shape.hpp"

namespace ferrule::python {

/// A length, -1 for any length, or the least and greatest lengths.
using DimensionLike = std::variant<int64_t, std::pair<int64_t, int64_t>, Dimension>;
using ShapeLike = std::variant<PartialShape, std::vector<DimensionLike>>;

PartialShape to_partial_shape(const ShapeLike& shape);

}  // namespace ferrule::python
