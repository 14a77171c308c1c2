#include "shapes.hpp"

#include <nanobind/make_iterator.h>

#include <algorithm>
#include <string>

#include "ferrule/error.hpp"
#include "position.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

// OpenVINO takes -1 for either bound.
Dimension between(int64_t least, int64_t most) { return {least == -1 ? 0 : least, most}; }

Dimension to_dimension(const DimensionLike& dimension) {
  if (const auto* length = std::get_if<int64_t>(&dimension)) return {*length};
  if (const auto* range = std::get_if<std::pair<int64_t, int64_t>>(&dimension)) {
    return between(range->first, range->second);
  }
  if (const auto* text = std::get_if<std::string>(&dimension)) {
    const PartialShape shape(*text);
    if (shape.size() != 1) throw Error("'" + *text + "' is not one dimension");
    return shape[0];
  }
  return std::get<Dimension>(dimension);
}

// Without the model's names for its axes, so that the text can be read back.
Dimension unnamed(const Dimension& axis) { return {axis.get_min_length(), axis.get_max_length()}; }

std::string dimension_text(const Dimension& axis) { return unnamed(axis).to_string(); }

std::string shape_text(const PartialShape& shape) {
  std::vector<Dimension> axes(shape.size());
  std::ranges::transform(shape, axes.begin(), unnamed);
  return (shape.has_rank() ? PartialShape(axes) : shape).to_string();
}

PartialShape sliced(const PartialShape& shape, const nb::slice& slice) {
  const auto [start, stop, step, count] = slice.compute(shape.size());
  std::vector<Dimension> axes;
  while (axes.size() < count) axes.push_back(shape[start + std::ssize(axes) * step]);
  return axes;
}

template <class Class>
void bind_comparisons(nb::class_<Class>& type) {
  type.def_prop_ro("is_static", &Class::is_static)
      .def_prop_ro("is_dynamic", &Class::is_dynamic)
      .def("compatible", &Class::compatible, "other"_a, "True if something suits both.")
      .def("refines", &Class::refines, "other"_a, "True if all that suits it suits `other`.")
      .def(
          "relaxes", [](const Class& self, const Class& other) { return other.refines(self); },
          "other"_a)
      .def("same_scheme", &Class::operator==, "other"_a)
      .def("__copy__", [](const Class& self) { return self; })
      .def("__deepcopy__", [](const Class& self, nb::handle /*memo*/) { return self; });
}

void bind_dimension(nb::module_& module) {
  nb::class_<Dimension> type(module, "Dimension",
                             "One axis: a fixed length or a range of lengths.");
  type.def(nb::init_implicit<int64_t>(), "length"_a = Dimension::kUnbounded,
           "That length, or any length for -1.")
      .def(
          "__init__",
          [](Dimension* self, const DimensionLike& like) {
            new (self) Dimension(to_dimension(like));
          },
          "dimension"_a)
      .def(
          "__init__",
          [](Dimension* self, int64_t least, int64_t most) {
            new (self) Dimension(between(least, most));
          },
          "min_dimension"_a, "max_dimension"_a)
      .def_static("dynamic", Dimension::dynamic)
      .def_prop_ro("name", &Dimension::get_name, "The model's label for the axis, if any.")
      .def("get_length", &Dimension::get_length, "Raises `Error` if the dimension is dynamic.")
      .def("__len__", &Dimension::get_length)
      .def("__eq__", &Dimension::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &Dimension::get_min_length)
      .def("to_string", dimension_text)
      .def("__str__", dimension_text)
      .def("__repr__",
           [](const Dimension& self) { return "<Dimension " + self.to_string() + ">"; });
  def_getter(type, "min_length", &Dimension::get_min_length);
  def_getter(type, "max_length", &Dimension::get_max_length, "-1 if there is no bound.");
  bind_comparisons(type);
}

void bind_partial_shape(nb::module_& module) {
  using Self = const PartialShape&;
  const auto fixed = [](Self self) { return to_shape_object(self.to_shape()); };
  const auto at = [](Self self, int64_t axis) { return self[position(axis, self.size())]; };
  nb::class_<PartialShape> type(module, "PartialShape",
                                "A shape whose lengths or rank may be open.");
  type.def(nb::init<const PartialShape&>(), "shape"_a)
      .def(nb::init<const std::string&>(), "shape"_a)
      .def(
          "__init__",
          [](PartialShape* self, const std::vector<DimensionLike>& shape) {
            new (self) PartialShape(to_partial_shape(shape));
          },
          "shape"_a, "Each axis is a length, -1 for any length, or a (min, max) pair.")
      .def_static("dynamic", PartialShape::dynamic, "rank"_a.sig("...") = -1,
                  "Any lengths, and any rank unless one is given.")
      .def_prop_ro("rank", &PartialShape::rank)
      .def("to_shape", fixed, "Raises `Error` if the shape is dynamic.")
      .def("get_shape", fixed)
      .def("get_min_shape", [](Self self) { return to_shape_object(self.get_min_shape()); })
      .def("get_max_shape", [](Self self) { return to_shape_object(self.get_max_shape()); })
      .def("get_dimension", at, "index"_a)
      .def("__len__", &PartialShape::size)
      .def("__getitem__", at)
      .def("__getitem__", sliced)
      .def("__setitem__",
           [](PartialShape& self, int64_t axis, const DimensionLike& length) {
             self[position(axis, self.size())] = to_dimension(length);
           })
      .def(
          "__iter__",
          [](Self self) {
            return nb::make_iterator<nb::rv_policy::copy>(nb::type<PartialShape>(), "_Iterator",
                                                          self.begin(), self.end());
          },
          nb::keep_alive<0, 1>())
      .def(
          "__eq__",
          [](Self self, const std::variant<PartialShape, std::vector<DimensionLike>>& other) {
            return self ==
                   std::visit([](const auto& shape) { return to_partial_shape(shape); }, other);
          },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", &PartialShape::size)
      .def("to_string", shape_text)
      .def("__str__", shape_text)
      .def("__repr__", [](Self self) { return "<PartialShape " + self.to_string() + ">"; });
  bind_comparisons(type);
}

}  // namespace

PartialShape to_partial_shape(const ShapeLike& shape) {
  if (const auto* partial_shape = std::get_if<PartialShape>(&shape)) return *partial_shape;
  if (const auto* text = std::get_if<std::string>(&shape)) return PartialShape(*text);
  std::vector<Dimension> dimensions;
  for (const DimensionLike& dimension : std::get<std::vector<DimensionLike>>(shape)) {
    dimensions.push_back(to_dimension(dimension));
  }
  return {std::move(dimensions)};
}

ShapeObject to_shape_object(const Shape& shape) {
  return nb::borrow<ShapeObject>(nb::module_::import_("ferrule._shape").attr("Shape")(shape));
}

void bind_shapes(nb::module_& module) {
  bind_dimension(module);
  bind_partial_shape(module);
}

}  // namespace ferrule::python
