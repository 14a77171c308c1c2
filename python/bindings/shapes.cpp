#include "shapes.hpp"

#include <nanobind/make_iterator.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <optional>
#include <string>

#include "bindings.hpp"
#include "numpy_array.hpp"
#include "position.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

Dimension to_dimension(const DimensionLike& dimension) {
  if (const auto* length = std::get_if<int64_t>(&dimension)) return {*length};
  if (const auto* range = std::get_if<std::pair<int64_t, int64_t>>(&dimension)) {
    return {range->first, range->second};
  }
  return std::get<Dimension>(dimension);
}

void bind_dimension(nb::module_& module) {
  nb::class_<Dimension>(module, "Dimension", "One axis: a fixed length or a range of lengths.")
      .def(nb::init_implicit<int64_t>(), "length"_a = Dimension::kUnbounded,
           "That length, or any length for -1.")
      .def(nb::init<int64_t, int64_t>(), "min_length"_a, "max_length"_a)
      .def_prop_ro("is_static", &Dimension::is_static)
      .def_prop_ro("is_dynamic", &Dimension::is_dynamic)
      .def_prop_ro("min_length", &Dimension::get_min_length)
      .def_prop_ro("max_length", &Dimension::get_max_length, "-1 if there is no bound.")
      .def_prop_ro("name", &Dimension::get_name, "The model's label for the axis, if any.")
      .def("get_length", &Dimension::get_length, "Raises `Error` if the dimension is dynamic.")
      .def("__eq__", &Dimension::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &Dimension::get_min_length)
      .def("__str__", &Dimension::to_string)
      .def("__repr__",
           [](const Dimension& self) { return "<Dimension " + self.to_string() + ">"; });
}

void bind_partial_shape(nb::module_& module) {
  nb::class_<PartialShape>(module, "PartialShape", "A shape whose lengths or rank may be open.")
      .def(nb::init<const PartialShape&>(), "shape"_a)
      .def(
          "__init__",
          [](PartialShape* self, const std::vector<DimensionLike>& shape) {
            new (self) PartialShape(to_partial_shape(shape));
          },
          "shape"_a, "Each axis is a length, -1 for any length, or a (min, max) pair.")
      .def_static("dynamic", PartialShape::dynamic, "A shape of any rank.")
      .def_prop_ro("is_static", &PartialShape::is_static)
      .def_prop_ro("is_dynamic", &PartialShape::is_dynamic)
      .def_prop_ro("rank",
                   [](const PartialShape& self) {
                     return self.has_rank() ? std::optional(self.size()) : std::nullopt;
                   })
      .def(
          "to_shape", [](const PartialShape& self) { return to_tuple(self.to_shape()); },
          "Raises `Error` if the shape is dynamic.")
      .def("__len__", &PartialShape::size)
      .def("__getitem__",
           [](const PartialShape& self, int64_t axis) { return self[position(axis, self.size())]; })
      .def(
          "__iter__",
          [](const PartialShape& self) {
            return nb::make_iterator<nb::rv_policy::copy>(nb::type<PartialShape>(), "_Iterator",
                                                          self.begin(), self.end());
          },
          nb::keep_alive<0, 1>())
      .def(
          "__eq__",
          [](const PartialShape& self, const ShapeLike& other) {
            return self == to_partial_shape(other);
          },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &PartialShape::size)
      .def("__str__", &PartialShape::to_string)
      .def("__repr__",
           [](const PartialShape& self) { return "<PartialShape " + self.to_string() + ">"; });
}

}  // namespace

PartialShape to_partial_shape(const ShapeLike& shape) {
  if (const auto* partial_shape = std::get_if<PartialShape>(&shape)) return *partial_shape;
  std::vector<Dimension> dimensions;
  for (const DimensionLike& dimension : std::get<std::vector<DimensionLike>>(shape)) {
    dimensions.push_back(to_dimension(dimension));
  }
  return {std::move(dimensions)};
}

void bind_shapes(nb::module_& module) {
  bind_dimension(module);
  bind_partial_shape(module);
}

}  // namespace ferrule::python
