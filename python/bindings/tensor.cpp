#include "ferrule/tensor.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings.hpp"
#include "ferrule/error.hpp"
#include "port_values.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

void bind_element_type(nb::module_& module) {
  nb::enum_<element::Type> type(module, "Type", "The type of a tensor's elements.", nb::is_str());
  for (size_t number = 0; number < spellings(element::Type()).size(); ++number) {
    const auto value = static_cast<element::Type>(number);
    const std::string name(element::to_string(value));
    type.str_value(name.c_str(), value, name.c_str());
  }
  type.def_prop_ro("size", element::size_of, "Bytes in one element.")
      .def("is_real", element::is_real)
      .def("to_dtype", to_dtype);
}

void init_from_array(Tensor* self, const ArrayLike& array, bool shared_memory) {
  if (shared_memory && !is_array(array.ptr())) throw Error("only a NumPy array can be shared");
  new (self) Tensor(shared_memory ? share_array(nb::borrow<Array>(array)) : copy_array(array));
}

PortValue elements(const Tensor& tensor) {
  PortValue value = view_as_value(tensor);
  if (is_array(value.ptr()) && tensor.get_element_type() == element::string) {
    value.attr("setflags")("write"_a = false);  // or writing to the copy would seem to work
  }
  return value;
}

std::string describe(const Tensor& tensor) {
  if (!tensor) return "<Tensor absent>";
  return fmt::format("<Tensor {} {}>", element::to_string(tensor.get_element_type()),
                     tensor.is_sequence() ? fmt::format("sequence of {}", tensor.get_items().size())
                                          : PartialShape(tensor.get_shape()).to_string());
}

// NumPy itself casts the result to the dtype that it asked for.
Array to_array(const Tensor& tensor, nb::handle /*dtype*/, std::optional<bool> copy) {
  if (tensor.is_sequence()) throw Error("a sequence is not an array: `data` has its items");
  const Array view = view_as_array(tensor);
  return copy.value_or(false) ? nb::borrow<Array>(view.attr("copy")()) : view;
}

}  // namespace

void bind_tensor(nb::module_& module) {
  bind_element_type(module);

  nb::class_<Tensor>(module, "Tensor", "An array that a request reads or writes in place.")
      .def(nb::init<element::Type, Shape>(), "type"_a, "shape"_a,
           "Allocates elements and leaves them uninitialised.")
      .def("__init__", init_from_array, "array"_a, "shared_memory"_a = false,
           "Copies the array or, with `shared_memory`, reads and writes its elements.")
      .def_static("of_items", &Tensor::of_items, "type"_a, "items"_a,
                  "A sequence, which shares these tensors.")
      .def("__bool__", &Tensor::operator bool, "False for an optional value that is absent.")
      .def_prop_ro("is_sequence", &Tensor::is_sequence)
      .def_prop_ro("data", elements,
                   "A view of the elements, or a list of views of a sequence's items. Of strings "
                   "it is a read-only copy.")
      .def_prop_ro("element_type", &Tensor::get_element_type)
      .def_prop_rw(
          "shape", [](const Tensor& tensor) { return to_tuple(tensor.get_shape()); },
          &Tensor::set_shape, "Growing past the tensor's capacity loses the elements.")
      .def_prop_ro("size", &Tensor::get_size)
      .def_prop_ro("byte_size", &Tensor::get_byte_size)
      .def("copy_to", &Tensor::copy_to, "destination"_a)
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", describe);
}

}  // namespace ferrule::python
