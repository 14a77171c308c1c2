#pragma once

#include <utility>

#include "numpy_array.hpp"

// What a port carries in Python: an array, unless its `PortForm` makes it a list of arrays, None,
// or a list of dicts. An array that is on a GPU is a Tensor.
namespace ferrule::python {

class PortValue : public nb::object {
  NB_OBJECT_DEFAULT(PortValue, object, "numpy.typing.NDArray[typing.Any] | typing.Any", is_anything)
  PortValue(nb::object value) : object(std::move(value)) {}
};

/// `value`, with each array in it as `as_input_array` returns it.
PortValue as_input_value(nb::handle value, const Port& input);

/// `value` is from `as_input_value`. `wrap` is `borrow_input_array` or one of its alternatives.
Tensor to_tensor(const PortValue& value, const Port& input,
                 Tensor (*wrap)(const Array&, const Port&));

/// Views of the elements, which they keep alive.
PortValue view_as_value(const Tensor& tensor);
PortValue output_value(const Tensor& tensor, const Port& output);

}  // namespace ferrule::python
