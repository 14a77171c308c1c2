#include "ferrule/layout.hpp"

#include <nanobind/stl/string_view.h>

#include <functional>
#include <string>

#include "bindings.hpp"

namespace ferrule::python {

using namespace nb::literals;

void bind_layout(nb::module_& module) {
  nb::class_<Layout>(module, "Layout", "What a tensor's axes mean, such as 'NCHW' or 'N...C'.")
      .def(nb::init<>())
      .def(nb::init_implicit<std::string>(), "layout_str"_a)
      .def_prop_ro("empty", &Layout::empty)
      .def("has_name", &Layout::has_name, "dimension_name"_a)
      .def("get_index_by_name", &Layout::get_index_by_name, "dimension_name"_a,
           "Negative after '...'.")
      .def("to_string", &Layout::to_string)
      .def("__eq__", &Layout::operator==, nb::is_operator(),
           nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__",
           [](const Layout& self) { return std::hash<std::string>()(self.to_string()); })
      .def("__str__", &Layout::to_string)
      .def("__repr__", [](const Layout& self) { return "<Layout " + self.to_string() + ">"; });
}

}  // namespace ferrule::python
