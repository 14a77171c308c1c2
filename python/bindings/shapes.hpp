#pragma once

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "bindings.hpp"
#include "ferrule/shape.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {

/// A length, -1 for any length, the least and greatest lengths, or text such as "1..8".
using DimensionLike = std::variant<int64_t, std::string, std::pair<int64_t, int64_t>, Dimension>;
using ShapeLike = std::variant<PartialShape, std::string, std::vector<DimensionLike>>;

PartialShape to_partial_shape(const ShapeLike& shape);

/// A `ferrule.Shape`. The stubs give its base, since naming it would make their generator import
/// the package, and so this module twice.
class ShapeObject : public nb::object {
  NB_OBJECT_DEFAULT(ShapeObject, object, "list[int]", is_anything)
};

ShapeObject to_shape_object(const Shape& shape);

}  // namespace ferrule::python
