#include "ferrule/model.hpp"

#include <fmt/format.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>

#include <map>
#include <memory>
#include <string>

#include "bindings.hpp"
#include "ferrule/error.hpp"
#include "ferrule/model_builder.hpp"
#include "ferrule/printable.hpp"
#include "ports.hpp"
#include "runtime_info.hpp"
#include "shapes.hpp"
#include "signals.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

using Strings = std::variant<std::string, std::vector<std::string>>;

// One name, or several.
std::vector<std::string> as_list(const Strings& path) {
  const auto* only = std::get_if<std::string>(&path);
  return only != nullptr ? std::vector{*only} : std::get<std::vector<std::string>>(path);
}

RuntimeInfo info_of_node(const Operation& operation) {
  return {[=]() -> const AnyMap& { return operation.get_rt_info(); },
          [=](const AnyMap& entries) { operation.get_rt_info() = entries; }};
}

RuntimeInfo info_of_model(const std::shared_ptr<Model>& model) {
  return {[=]() -> const AnyMap& { return model->get_rt_info(); },
          [=](const AnyMap& entries) {
            ModelBuilder definition = model->get_definition();
            definition.metadata.rt_info = entries;
            model->set_definition(std::move(definition));
          }};
}

void bind_descriptions(nb::module_& module) {
  nb::class_<Metadata>(module, "Metadata", "What a model says of itself.")
      .def_ro("name", &Metadata::name)
      .def_ro("description", &Metadata::description)
      .def_ro("producer", &Metadata::producer)
      .def_ro("version", &Metadata::version)
      .def_ro("opsets", &Metadata::opsets, "Operator set versions by domain.")
      .def_ro("properties", &Metadata::properties, "The file's free-form keys and values.");

  nb::class_<Operation>(module, "Operation", "One node, as the model's author wrote it.")
      .def_ro("name", &Operation::name)
      .def_ro("friendly_name", &Operation::name)
      .def_ro("type", &Operation::type)
      .def_ro("supported", &Operation::supported)
      .def_ro("inputs", &Operation::inputs, "The names of the values that it reads.")
      .def_ro("outputs", &Operation::outputs, "The names of the values that it makes.")
      .def_prop_ro("rt_info", info_of_node)
      .def("get_rt_info", info_of_node,
           "The model keeps what is written here. HETERO runs the node on its 'affinity'.")
      .def("get_friendly_name", &Operation::get_friendly_name)
      .def("get_type_name", &Operation::get_type_name)
      .def("__repr__", [](const Operation& operation) {
        return fmt::format("<Operation {:?} {}>", operation.name, printable(operation.type));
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
  interruptibly([&] { model.reshape(by_name); });
}

std::vector<PortNode> nodes_of(const Model& model, bool are_inputs) {
  std::vector<PortNode> nodes;
  for (PortHandle& port :
       to_handles(are_inputs ? model.inputs() : model.outputs(), are_inputs, nb::find(model))) {
    nodes.push_back({std::move(port)});
  }
  return nodes;
}

void bind_labels(nb::class_<Model>& model) {
  using Self = const Model&;
  def_getter(model, "parameters", [](Self self) { return nodes_of(self, true); });
  def_getter(model, "results", [](Self self) { return nodes_of(self, false); });
  def_getter(model, "name", &Model::get_friendly_name);
  def_getter(model, "rt_info", info_of_model);
  model.def_prop_rw("friendly_name", &Model::get_friendly_name, &Model::set_friendly_name)
      .def("get_friendly_name", &Model::get_friendly_name)
      .def("set_friendly_name", &Model::set_friendly_name, "name"_a)
      .def(
          "get_rt_info",
          [](Self self, const Strings& path) {
            return nb::borrow<Note>(nb::module_::import_("ferrule._notes")
                                        .attr("OVAny")(self.get_rt_info(as_list(path))));
          },
          "path"_a, "The OVAny under a key, or under the keys of nested maps.")
      .def(
          "has_rt_info",
          [](Self self, const Strings& path) { return self.has_rt_info(as_list(path)); }, "path"_a)
      .def(
          "set_rt_info",
          [](Model& self, nb::handle value, const Strings& path) {
            self.set_rt_info(from_note(value), as_list(path));
          },
          "obj"_a, "path"_a)
      .def("get_output_size", [](Self self) { return self.outputs().size(); })
      .def(
          "get_output_element_type",
          [](Self self, size_t index) { return self.output(index).get_element_type(); }, "index"_a)
      .def(
          "get_output_partial_shape",
          [](Self self, size_t index) { return self.output(index).get_partial_shape(); }, "index"_a)
      .def(
          "get_output_shape",
          [](Self self, size_t index) { return to_shape_object(self.output(index).get_shape()); },
          "index"_a);
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_descriptions(module);

  nb::class_<Model> model(module, "Model", "A model that has been read but not compiled.");
  bind_model_interface(model);
  bind_labels(model);
  model.def("is_dynamic", &Model::is_dynamic)
      .def_prop_ro("dynamic", &Model::is_dynamic)
      .def("get_ops", &Model::get_ops)
      .def("get_ordered_ops", &Model::get_ordered_ops)
      .def("clone", &Model::clone, "The copy shares the weights.")
      .def("__deepcopy__", [](const Model& self, nb::handle /*memo*/) { return self.clone(); })
      .def(
          "add_outputs",
          [](Model& self, const Strings& names) {
            return to_handles(self.add_outputs(as_list(names)), false, nb::find(self));
          },
          "outputs"_a, "Makes values outputs too, and returns their ports.")
      .def_prop_ro("weight_bytes", &Model::get_weight_bytes)
      .def("reshape", reshape_inputs, "partial_shapes"_a,
           "Gives inputs new shapes. If the model cannot take them, nothing changes.")
      .def(
          "reshape",
          [](Model& self, const ShapeLike& shape) {
            interruptibly([&] { self.reshape(to_partial_shape(shape)); });
          },
          "partial_shape"_a,
          "Gives the only input a new shape. Each axis is a length, -1 or (min, max).")
      .def("select_outputs", &Model::select_outputs, "names"_a,
           "Makes these values, which may be any in the model, its outputs.")
      .def("set_affinities", &Model::set_affinities, "affinities"_a,
           "The 'affinity' of every node at once, by node name, as `query_model` gives it.")
      .def("get_affinities", &Model::get_affinities)
      .def("expose_weight", &Model::expose_weight, "name"_a, "Makes a weight the last input.");

  module.def("get_batch", get_batch, "model"_a,
             "The length of the axis that the inputs' layouts call N.");
  module.def("set_batch", set_batch, "model"_a, "batch_size"_a.sig("...") = -1);
}

}  // namespace ferrule::python
