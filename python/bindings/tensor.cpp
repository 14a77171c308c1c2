#include "ferrule/tensor.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings.hpp"
#include "ferrule/error.hpp"
#include "numpy_array.hpp"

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

// NumPy itself casts the result to the dtype that it asked for.
Array to_array(const Tensor& tensor, nb::handle /*dtype*/, std::optional<bool> copy) {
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
      .def_prop_ro("data", view_as_array, "A view of the elements.")
      .def_prop_ro("element_type", &Tensor::get_element_type)
      .def_prop_rw(
          "shape", [](const Tensor& tensor) { return to_tuple(tensor.get_shape()); },
          &Tensor::set_shape, "Growing past the tensor's capacity loses the elements.")
      .def_prop_ro("size", &Tensor::get_size)
      .def_prop_ro("byte_size", &Tensor::get_byte_size)
      .def("copy_to", &Tensor::copy_to, "destination"_a)
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", [](const Tensor& tensor) {
        return fmt::format("<Tensor {} {}>", element::to_string(tensor.get_element_type()),
                           PartialShape(tensor.get_shape()).to_string());
      });
}

}  // namespace ferrule::python
