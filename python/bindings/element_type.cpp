#include <nanobind/stl/string_view.h>

#include <string>

#include "bindings.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {
namespace {

bool is_integral(element::Type type) { return !element::is_real(type); }

bool is_integral_number(element::Type type) {
  return is_integral(type) && type != element::boolean;
}

}  // namespace

element::Type from_dtype(nb::handle dtype) {
  return element_type_of(nb::borrow<Array>(nb::module_::import_("numpy").attr("empty")(0, dtype)));
}

void bind_element_type(nb::module_& module) {
  nb::enum_<element::Type> type(
      module, "Type", "The type of a tensor's elements. `Type(dtype)` is that of a NumPy type.",
      nb::is_str());
  for (size_t number = 0; number < spellings(element::Type()).size(); ++number) {
    const auto value = static_cast<element::Type>(number);
    const std::string name(element::to_string(value));
    type.str_value(name.c_str(), value, name.c_str());
  }
  def_getter(type, "size", element::size_of, "Bytes in one element.");
  def_getter(type, "bitwidth", element::bit_width, "The bits that an element takes in a file.");
  def_getter(type, "type_name", element::to_string);
  type.def("to_string", element::to_string)
      .def("to_dtype", to_dtype)
      .def("is_real", element::is_real)
      .def("is_signed", element::is_signed)
      .def("is_integral", is_integral)
      .def("is_integral_number", is_integral_number)
      .def_static("_missing_", from_dtype);
}

}  // namespace ferrule::python
