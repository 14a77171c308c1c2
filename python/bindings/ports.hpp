#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <string>
#include <utility>
#include <variant>

#include "bindings.hpp"
#include "ferrule/model.hpp"

namespace ferrule::python {

/// Picks an input or an output, by position or by name. A Port stands for its name.
struct PortKey {
  std::variant<size_t, std::string> value;

  auto operator<=>(const PortKey&) const = default;
};

// `model` is a Model or a CompiledModel.
const Port& find_input(const auto& model, const PortKey& key) {
  return std::visit([&](const auto& id) -> const Port& { return model.input(id); }, key.value);
}
const Port& find_output(const auto& model, const PortKey& key) {
  return std::visit([&](const auto& id) -> const Port& { return model.output(id); }, key.value);
}
size_t input_index(const auto& model, const PortKey& key) {
  return &find_input(model, key) - model.inputs().data();
}
size_t output_index(const auto& model, const PortKey& key) {
  return &find_output(model, key) - model.outputs().data();
}

/// Adds what Model and CompiledModel have in common. Python gets copies, since a reshape or a new
/// choice of outputs replaces the model's own.
template <class Class>
void bind_model_interface(nb::class_<Class>& model) {
  model.def_prop_ro("inputs", [](const Class& self) { return self.inputs(); })
      .def_prop_ro("outputs", [](const Class& self) { return self.outputs(); })
      .def(
          "input", [](const Class& self) { return self.input(); }, "The only input.")
      .def(
          "input", [](const Class& self, const PortKey& key) { return find_input(self, key); },
          nb::arg("key"))
      .def(
          "output", [](const Class& self) { return self.output(); }, "The only output.")
      .def(
          "output", [](const Class& self, const PortKey& key) { return find_output(self, key); },
          nb::arg("key"))
      .def_prop_ro("metadata", [](const Class& self) { return self.get_metadata(); });
}

}  // namespace ferrule::python

template <>
struct nanobind::detail::type_caster<ferrule::python::PortKey> {
  using Spelling = std::variant<size_t, std::string, ferrule::Port>;
  NB_TYPE_CASTER(ferrule::python::PortKey, make_caster<Spelling>::Name)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<ferrule::Port>(source)) {
      return try_cast(source, value.value);
    }
    value.value = inst_ptr<ferrule::Port>(source)->get_any_name();
    return true;
  }
};
