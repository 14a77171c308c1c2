#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstddef>
#include <string>
#include <utility>
#include <variant>

#include "bindings.hpp"
#include "ferrule/model.hpp"
#include "port.hpp"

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

/// Adds what Model and CompiledModel have in common.
template <class Class>
void bind_model_interface(nb::class_<Class>& model) {
  using Self = const Class&;
  static constexpr auto owner = [](Self self) {
    return std::same_as<Class, Model> ? nb::find(self) : nb::object();
  };
  model
      .def_prop_ro("inputs", [](Self self) { return to_handles(self.inputs(), true, owner(self)); })
      .def_prop_ro("outputs",
                   [](Self self) { return to_handles(self.outputs(), false, owner(self)); })
      .def(
          "input",
          [](Self self, const std::optional<PortKey>& key) {
            return PortHandle{key ? find_input(self, *key) : self.input(), true, owner(self)};
          },
          nb::arg("key") = nb::none(), "By position or name, or else the only input.")
      .def(
          "output",
          [](Self self, const std::optional<PortKey>& key) {
            return PortHandle{key ? find_output(self, *key) : self.output(), false, owner(self)};
          },
          nb::arg("key") = nb::none(), "By position or name, or else the only output.")
      .def_prop_ro("metadata", [](Self self) { return self.get_metadata(); })
      .def("__repr__", [](nb::handle self) {
        return nb::str("<{} inputs={} outputs={}>")
            .format(self.type().attr("__name__"), self.attr("inputs"), self.attr("outputs"));
      });
}

}  // namespace ferrule::python

template <>
struct nanobind::detail::type_caster<ferrule::python::PortKey> {
  using Spelling = std::variant<size_t, std::string, ferrule::python::PortHandle>;
  NB_TYPE_CASTER(ferrule::python::PortKey, make_caster<Spelling>::Name)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<ferrule::python::PortHandle>(source)) {
      return try_cast(source, value.value);
    }
    value.value = inst_ptr<ferrule::python::PortHandle>(source)->name();
    return true;
  }
};
