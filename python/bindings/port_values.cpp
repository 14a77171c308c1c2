#include "port_values.hpp"

#include <fmt/format.h>

#include <vector>

#include "dlpack.hpp"
#include "ferrule/error.hpp"

namespace ferrule::python {
namespace {

nb::object checked(PyObject* new_reference) {
  if (new_reference == nullptr) throw nb::python_error();
  return nb::steal(new_reference);
}

nb::list rows_as_dicts(const Tensor& matrix, const Port& output) {
  const nb::tuple keys(view_as_array(output.get_form().keys).attr("tolist")());
  const Shape& shape = matrix.get_shape();
  if (shape.empty() || static_cast<size_t>(shape.back()) != keys.size()) {
    throw Error(fmt::format("output '{}' has {} keys, but the shape {}", output.get_any_name(),
                            keys.size(), PartialShape(shape).to_string()));
  }
  Tensor dense = matrix;
  if (!matrix.is_continuous()) matrix.copy_to(dense = Tensor(matrix.get_element_type(), shape));

  // A copy of a dict is made at its full size, and hashes nothing.
  nb::dict blank;
  for (const nb::handle key : keys) blank[key] = nb::none();
  nb::list rows;
  const float* value = dense.data<float>();
  for (const float* end = value + dense.get_size(); value != end;) {
    const nb::object row = checked(PyDict_Copy(blank.ptr()));
    for (const nb::handle key : keys) row[key] = nb::float_(*value++);
    rows.append(row);
  }
  return rows;
}

}  // namespace

PortValue as_input_value(nb::handle value, const Port& input) {
  const PortForm& form = input.get_form();
  if (form.is_optional && value.is_none()) return nb::none();
  if (Tensor on_gpu = share_cuda_array(value)) return nb::cast(std::move(on_gpu));
  if (!form.is_sequence) return as_input_array(value, input);

  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    throw Error(fmt::format("input '{}' takes a list of arrays, but got {}", input.get_any_name(),
                            nb::inst_name(value).c_str()));
  }
  nb::list arrays;
  for (const nb::handle item : nb::tuple(value)) arrays.append(as_input_array(item, input));
  return arrays;
}

Tensor to_tensor(const PortValue& value, const Port& input,
                 Tensor (*wrap)(const Array&, const Port&)) {
  if (value.is_none()) return {};
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor>(value);
  if (!input.get_form().is_sequence) return wrap(nb::borrow<Array>(value), input);
  std::vector<Tensor> items;
  for (const nb::handle item : value) items.push_back(wrap(nb::borrow<Array>(item), input));
  return Tensor::of_items(input.get_element_type(), std::move(items));
}

PortValue view_as_value(const Tensor& tensor) {
  if (!tensor) return nb::none();
  if (!tensor.is_sequence()) return view_as_array(tensor);
  nb::list arrays;
  for (const Tensor& item : tensor.get_items()) arrays.append(view_as_array(item));
  return arrays;
}

PortValue output_value(const Tensor& tensor, const Port& output) {
  if (is_on_gpu(tensor)) return nb::cast(Tensor(tensor));
  if (tensor && output.get_form().keys) return rows_as_dicts(tensor, output);
  return view_as_value(tensor);
}

}  // namespace ferrule::python
