#include "ferrule/tensor.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <optional>

#include "bindings.hpp"
#include "dlpack.hpp"
#include "ferrule/error.hpp"
#include "port.hpp"
#include "port_values.hpp"
#include "shapes.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

void init_from_array(Tensor* self, const ArrayLike& array, bool shared_memory) {
  if (shared_memory && !is_array(array.ptr())) throw Error("only a NumPy array can be shared");
  new (self) Tensor(shared_memory ? share_array(nb::borrow<Array>(array)) : copy_array(array));
}

// Shares the array's bytes, as other elements or in another shape.
void init_as_view(Tensor* self, const Array& array, const Shape& shape,
                  std::optional<element::Type> type) {
  const Tensor whole = share_array(array);
  Tensor view(type.value_or(whole.get_element_type()), shape, whole.data(), {}, whole.get_owner());
  if (view.get_element_type() == element::string || view.get_byte_size() > whole.get_byte_size()) {
    throw Error(fmt::format("an array of {} bytes cannot hold {} {}", whole.get_byte_size(),
                            element::to_string(view.get_element_type()),
                            PartialShape(shape).to_string()));
  }
  new (self) Tensor(std::move(view));
}

void init_for_port(Tensor* self, const PortHandle& handle) {
  const Port& port = handle.current();
  new (self) Tensor(port.get_element_type(), port.get_partial_shape().get_min_shape());
}

Tensor duplicate(const Tensor& tensor, nb::handle /*memo*/) {
  return copy_array(nb::borrow<ArrayLike>(nb::find(tensor)));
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
  const auto get_shape = [](const Tensor& self) { return to_shape_object(self.get_shape()); };
  nb::class_<Tensor> tensor(module, "Tensor", "An array that a request reads or writes in place.");
  bind_dlpack(tensor);
  def_getter(tensor, "element_type", &Tensor::get_element_type);
  def_getter(tensor, "size", &Tensor::get_size);
  def_getter(tensor, "byte_size", &Tensor::get_byte_size);
  def_getter(
      tensor, "strides", [](const Tensor& self) { return to_shape_object(self.get_strides()); },
      "In bytes.");
  tensor
      .def(nb::init<element::Type, Shape>(), "type"_a, "shape"_a,
           "Allocates elements and leaves them uninitialised.")
      .def("__init__", init_for_port, "port"_a, "The same, with the port's type and least shape.")
      .def(nb::init<const Tensor&, const Shape&, const Shape&>(), "other"_a, "begin"_a, "end"_a,
           "A region of `other`, which shares its elements.")
      .def("__init__", init_as_view, "array"_a, "shape"_a, "type"_a = nb::none(),
           "Shares the array's bytes.")
      .def(
          "__init__",
          [](Tensor* self, const DType& dtype, const Shape& shape) {
            new (self) Tensor(from_dtype(dtype), shape);
          },
          "type"_a, "shape"_a)
      .def("__init__", init_from_array, "array"_a, "shared_memory"_a = false,
           "Copies the array or, with `shared_memory`, reads and writes its elements.")
      .def_static("of_items", &Tensor::of_items, "type"_a, "items"_a,
                  "A sequence, which shares these tensors.")
      .def("__bool__", &Tensor::operator bool, "False for an optional value that is absent.")
      .def_prop_ro("is_sequence", &Tensor::is_sequence)
      .def_prop_ro("data", elements,
                   "A view of the elements, or a list of views of a sequence's items. Of strings "
                   "it is a read-only copy.")
      .def_prop_ro(
          "str_data",
          [](const Tensor& self) { return PortValue(view_as_array(self).attr("astype")("str")); })
      .def_prop_rw("shape", get_shape, &Tensor::set_shape,
                   "Growing past the tensor's capacity loses the elements.")
      .def("get_shape", get_shape)
      .def("set_shape", &Tensor::set_shape, "shape"_a)
      .def("is_continuous", &Tensor::is_continuous)
      .def("copy_to", &Tensor::copy_to, "target_tensor"_a)
      .def(
          "copy_from",
          [](const Tensor& self, const ArrayLike& source) { copy_array(source).copy_to(self); },
          "source"_a)
      .def("__copy__", [](const Tensor& self) { return self; })
      .def("__deepcopy__", duplicate)
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__repr__", describe);
}

}  // namespace ferrule::python
