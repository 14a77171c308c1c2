#pragma once

#include "bindings.hpp"
#include "ferrule/port.hpp"
#include "ferrule/tensor.hpp"

namespace ferrule::python {

bool is_array(PyObject* object);
inline bool is_anything(PyObject* /*object*/) { return true; }

// Python objects under the names that the type stubs give them.
class Array : public nb::object {
  NB_OBJECT_DEFAULT(Array, object, "numpy.typing.NDArray[typing.Any]", is_array)
};
class ArrayLike : public nb::object {
  NB_OBJECT_DEFAULT(ArrayLike, object, "numpy.typing.ArrayLike", is_anything)
};
class DType : public nb::object {
  NB_OBJECT_DEFAULT(DType, object, "numpy.dtype[typing.Any]", is_anything)
};

/// Comes before any other call in this header.
void import_numpy();

DType to_dtype(element::Type type);
element::Type from_dtype(nb::handle dtype);
/// Throws if a tensor cannot hold the elements.
element::Type element_type_of(const Array& array);

/// A view of the tensor's elements, which it keeps alive. Here and below, strings are copied.
Array view_as_array(const Tensor& tensor);

/// `value` itself if the engine can read it in place as `input`; otherwise a converted copy.
Array as_input_array(nb::handle value, const Port& input);
/// A view of what `as_input_array` returned. The caller keeps the array alive.
Tensor borrow_input_array(const Array& array, const Port& input);
/// The same, but the tensor keeps the array alive.
Tensor share_input_array(const Array& array, const Port& input);
Tensor copy_input_array(const Array& array, const Port& input);

/// A tensor that writes through to the array, and keeps it alive.
Tensor share_array(const Array& array);
Tensor copy_array(const ArrayLike& value);

}  // namespace ferrule::python
