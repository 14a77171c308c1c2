#include "inputs.hpp"

#include <fmt/format.h>

#include "ferrule/error.hpp"
#include "gil.hpp"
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
  return nb::isinstance<nb::list>(first) || PyLong_Check(first.ptr()) ||
         PyFloat_Check(first.ptr()) || PyUnicode_Check(first.ptr()) || PyBytes_Check(first.ptr());
}

// True for [] and [array], which spell out one sequence, and false for [[array]] and [None].
bool is_sequence_literal(nb::handle value) {
  return nb::isinstance<nb::list>(value) && (nb::len(value) == 0 || is_array(value[0].ptr()));
}

struct Gatherer {
  void add(const Inputs& inputs) {
    if (inputs.is_none()) return;
    if (is_array(inputs.ptr()) || is_only_input(inputs)) return add_one(0, inputs);
    if (nb::isinstance<nb::list>(inputs) || nb::isinstance<nb::tuple>(inputs)) {
      return add_in_order(inputs);
    }
    return is_mapping(inputs) ? add_by_key(inputs) : add_one(0, inputs);
  }

  bool is_only_input(nb::handle value) const {
    if (given.size() != 1) return false;
    return model.input().get_form().is_sequence ? is_sequence_literal(value)
                                                : is_array_literal(value);
  }

  void add_in_order(nb::handle values) {
    const nb::tuple snapshot(values);
    if (snapshot.size() > given.size()) {
      throw Error(fmt::format("{} inputs were given, but the model takes {}", snapshot.size(),
                              given.size()));
    }
    for (size_t index = 0; index < snapshot.size(); ++index) add_one(index, snapshot[index]);
  }

  void add_by_key(nb::handle mapping) {
    nb::dict snapshot;
    if (PyDict_Update(snapshot.ptr(), mapping.ptr()) < 0) throw nb::python_error();
    for (const auto [key, value] : snapshot) {
      PortKey port_key;
      if (!nb::try_cast(key, port_key)) {
        throw Error(
            fmt::format("{} is not an input's name, position or port", nb::repr(key).c_str()));
      }
      add_one(input_index(model, port_key), value);
    }
  }

  void add_one(size_t index, nb::handle value) {
    const Port& input = model.input(index);
    if (given[index].is_valid()) {
      throw Error(fmt::format("input '{}' is given twice", input.get_any_name()));
    }
    given[index] = as_input_value(value, input);
  }

  const CompiledModel& model;
  std::vector<PortValue> given = std::vector<PortValue>(model.inputs().size());
};

}  // namespace

std::vector<PortValue> to_values(const CompiledModel& model, const Inputs& inputs) {
  Gatherer gatherer{.model = model};
  call_or_await_exit([&] { gatherer.add(inputs); });
  return std::move(gatherer.given);
}

InputTensors to_tensors(const CompiledModel& model, const Inputs& inputs, bool share) {
  if (inputs.is_none()) return {};
  const std::vector<PortValue> values = to_values(model, inputs);
  InputTensors tensors(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    if (!values[index].is_valid()) continue;
    tensors[index] =
        to_tensor(values[index], model.input(index), share ? share_input_array : copy_input_array);
  }
  return tensors;
}

}  // namespace ferrule::python
