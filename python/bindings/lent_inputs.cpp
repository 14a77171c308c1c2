#include "lent_inputs.hpp"

#include <fmt/format.h>

#include "ferrule/error.hpp"
#include "ports.hpp"

namespace ferrule::python {
namespace {

// Besides dict there are a tokeniser's output, an open .npz file and another model's results.
bool is_mapping(nb::handle value) {
  return nb::isinstance<nb::dict>(value) ||
         nb::isinstance(value, nb::module_::import_("collections.abc").attr("Mapping"));
}

// True for [1, 2] and [[1, 2]], which spell out one array, and false for [array].
bool is_array_literal(nb::handle value) {
  if (!nb::isinstance<nb::list>(value) || nb::len(value) == 0) return false;
  const nb::object first = value[0];
  return nb::isinstance<nb::list>(first) || PyLong_Check(first.ptr()) || PyFloat_Check(first.ptr());
}

}  // namespace

LentInputs::LentInputs(const CompiledModel& model, InferRequest& request)
    : model_(model), request_(request), arrays_(model.inputs().size()) {}

LentInputs::~LentInputs() {
  for (size_t index = 0; index < arrays_.size(); ++index) {
    if (arrays_[index].is_valid()) request_.set_input_tensor(index, Tensor());
  }
}

void LentInputs::lend(const Inputs& inputs) {
  if (inputs.is_none()) return;
  if (is_array(inputs.ptr()) || (arrays_.size() == 1 && is_array_literal(inputs))) {
    return lend_one(0, inputs);
  }
  if (nb::isinstance<nb::list>(inputs) || nb::isinstance<nb::tuple>(inputs)) {
    return lend_in_order(inputs);
  }
  return is_mapping(inputs) ? lend_by_key(inputs) : lend_one(0, inputs);
}

void LentInputs::lend_in_order(nb::handle values) {
  const nb::tuple snapshot(values);
  if (snapshot.size() > arrays_.size()) {
    throw Error(fmt::format("{} inputs were given, but the model takes {}", snapshot.size(),
                            arrays_.size()));
  }
  for (size_t index = 0; index < snapshot.size(); ++index) lend_one(index, snapshot[index]);
}

void LentInputs::lend_by_key(nb::handle mapping) {
  nb::dict snapshot;
  if (PyDict_Update(snapshot.ptr(), mapping.ptr()) < 0) throw nb::python_error();
  for (const auto [key, value] : snapshot) {
    PortKey port_key;
    if (!nb::try_cast(key, port_key)) {
      throw Error(
          fmt::format("{} is not an input's name, position or port", nb::repr(key).c_str()));
    }
    lend_one(input_index(model_, port_key), value);
  }
}

void LentInputs::lend_one(size_t index, nb::handle value) {
  const Port& input = model_.input(index);
  if (arrays_[index].is_valid()) {
    throw Error(fmt::format("input '{}' is given twice", input.get_any_name()));
  }
  arrays_[index] = as_input_array(value, input);
  request_.set_input_tensor(index, borrow_input_array(arrays_[index], input));
}

}  // namespace ferrule::python
