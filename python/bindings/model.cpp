#include "ferrule/model.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "bindings.hpp"
#include "ferrule/error.hpp"
#include "numpy_array.hpp"
#include "ports.hpp"
#include "properties.hpp"
#include "shapes.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

std::optional<nb::list> keys_of(const Port& port) {
  const Tensor& keys = port.get_form().keys;
  if (!keys) return std::nullopt;
  return nb::list(view_as_array(keys).attr("tolist")());
}

void bind_port(nb::module_& module) {
  const auto get_shape = [](const Port& port) { return to_tuple(port.get_shape()); };
  nb::class_<Port>(module, "Port", "An input or output. Ports of the same name are equal.")
      .def_prop_ro("any_name", &Port::get_any_name)
      .def_prop_ro("element_type", &Port::get_element_type)
      .def_prop_ro("partial_shape", &Port::get_partial_shape)
      .def_prop_ro("shape", get_shape, "Raises `Error` if the shape is dynamic.")
      .def_prop_ro(
          "is_sequence", [](const Port& port) { return port.get_form().is_sequence; },
          "It carries a list of arrays, each with the port's type and shape.")
      .def_prop_ro(
          "is_optional", [](const Port& port) { return port.get_form().is_optional; },
          "It may carry None. Such an input may also be left out.")
      .def_prop_ro(
          "keys", keys_of,
          "For an output that is a list of dicts, one for each row, their keys. Otherwise None.")
      .def("get_any_name", &Port::get_any_name)
      .def("get_names", [](const Port& port) { return std::set{port.get_any_name()}; })
      .def("get_element_type", &Port::get_element_type)
      .def("get_partial_shape", &Port::get_partial_shape)
      .def("get_shape", get_shape)
      .def(
          "__eq__",
          [](const Port& a, const Port& b) { return a.get_any_name() == b.get_any_name(); },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__",
           [](const Port& port) { return std::hash<std::string>()(port.get_any_name()); })
      .def("__repr__", [](const Port& port) {
        return fmt::format("<Port {:?} {}{}{} {}>", port.get_any_name(),
                           port.get_form().is_optional ? "optional " : "",
                           port.get_form().is_sequence ? "sequence of " : "",
                           element::to_string(port.get_element_type()),
                           port.get_partial_shape().to_string());
      });
}

struct RuntimeInfo {
  Operation operation;

  AnyMap& entries() const { return operation.get_rt_info(); }
  Any at(const std::string& key) const {
    if (!entries().contains(key)) throw nb::key_error(key.c_str());
    return entries().at(key);
  }
};

void bind_runtime_info(nb::module_& module) {
  using Self = const RuntimeInfo&;
  using Key = const std::string&;
  nb::class_<RuntimeInfo>(module, "RTMap", "What a model keeps of one node, by key.")
      .def("__getitem__", &RuntimeInfo::at)
      .def("__setitem__", [](Self self, Key key, const Any& value) { self.entries()[key] = value; })
      .def("__delitem__",
           [](Self self, Key key) {
             self.at(key);
             self.entries().erase(key);
           })
      .def("__contains__", [](Self self, Key key) { return self.entries().contains(key); })
      .def("__len__", [](Self self) { return self.entries().size(); })
      .def("__iter__", [](Self self) { return nb::iter(nb::cast(self.entries())); });
}

void bind_descriptions(nb::module_& module) {
  nb::class_<Metadata>(module, "Metadata", "What a model says of itself.")
      .def_ro("name", &Metadata::name)
      .def_ro("description", &Metadata::description)
      .def_ro("producer", &Metadata::producer)
      .def_ro("version", &Metadata::version)
      .def_ro("opsets", &Metadata::opsets, "Operator set versions by domain.")
      .def_ro("properties", &Metadata::properties, "The file's free-form keys and values.");

  const auto get_rt_info = [](const Operation& operation) { return RuntimeInfo{operation}; };
  nb::class_<Operation>(module, "Operation", "One node, as the model's author wrote it.")
      .def_ro("name", &Operation::name)
      .def_ro("type", &Operation::type)
      .def_ro("supported", &Operation::supported)
      .def_ro("inputs", &Operation::inputs, "The names of the values that it reads.")
      .def_ro("outputs", &Operation::outputs, "The names of the values that it makes.")
      .def_prop_ro("rt_info", get_rt_info)
      .def("get_rt_info", get_rt_info,
           "The model keeps what is written here. HETERO runs the node on its 'affinity'.")
      .def("get_friendly_name", &Operation::get_friendly_name)
      .def("get_type_name", &Operation::get_type_name)
      .def("__repr__", [](const Operation& operation) {
        return fmt::format("<Operation {:?} {}>", operation.name, operation.type);
      });
}

void reshape_inputs(Model& model, const std::map<PortKey, ShapeLike>& shapes) {
  std::map<std::string, PartialShape> by_name;
  for (const auto& [key, shape] : shapes) {
    const std::string& name = find_input(model, key).get_any_name();
    if (!by_name.emplace(name, to_partial_shape(shape)).second) {
      throw Error(fmt::format("input '{}' is given twice", name));
    }
  }
  model.reshape(by_name);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_port(module);
  bind_runtime_info(module);
  bind_descriptions(module);

  nb::class_<Model> model(module, "Model", "A model that has been read but not compiled.");
  bind_model_interface(model);
  model.def("is_dynamic", &Model::is_dynamic)
      .def("get_ops", &Model::get_ops)
      .def_prop_ro("weight_bytes", &Model::get_weight_bytes)
      .def(
          "reshape",
          [](Model& self, const ShapeLike& shape) { self.reshape(to_partial_shape(shape)); },
          "shape"_a, "Gives the only input a new shape. Each axis is a length, -1 or (min, max).")
      .def("reshape", reshape_inputs, "shapes"_a,
           "Gives inputs new shapes. If the model cannot take them, nothing changes.")
      .def("select_outputs", &Model::select_outputs, "names"_a,
           "Makes these values, which may be any in the model, its outputs.")
      .def("set_affinities", &Model::set_affinities, "affinities"_a,
           "The 'affinity' of every node at once, by node name, as `query_model` gives it.")
      .def("get_affinities", &Model::get_affinities)
      .def("expose_weight", &Model::expose_weight, "name"_a, "Makes a weight the last input.");
}

}  // namespace ferrule::python
