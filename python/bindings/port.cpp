#include "port.hpp"

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/set.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "ferrule/error.hpp"
#include "ferrule/model.hpp"
#include "numpy_array.hpp"
#include "shapes.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;
using Names = std::set<std::string>;

Model& model_of(const PortHandle& handle) {
  if (!handle.model.is_valid()) throw Error("the port of a compiled model cannot change");
  return nb::cast<Model&>(handle.model);
}

std::optional<nb::list> keys_of(const PortHandle& handle) {
  const Tensor& keys = handle.current().get_form().keys;
  if (!keys) return std::nullopt;
  return nb::list(view_as_array(keys).attr("tolist")());
}

Names names_of(const PortHandle& handle) {
  const std::vector<std::string> names = handle.current().get_names();
  return {names.begin(), names.end()};
}

void set_names(PortHandle& handle, const Names& names) {
  Model& model = model_of(handle);
  model.set_names(handle.port, {names.begin(), names.end()});
  handle.port = handle.is_input ? model.input(*names.begin()) : model.output(*names.begin());
}

void add_names(PortHandle& handle, Names names) {
  names.merge(names_of(handle));
  set_names(handle, names);
}

Layout layout_of(const PortHandle& handle) { return handle.current().get_layout(); }
void set_layout(const PortHandle& handle, const Layout& layout) {
  model_of(handle).set_layout(handle.port, layout);
}

std::string describe_port(const PortHandle& handle) {
  const Port& port = handle.current();
  return fmt::format(
      "<Port {:?} {}{}{} {}>", port.get_any_name(), port.get_form().is_optional ? "optional " : "",
      port.get_form().is_sequence ? "sequence of " : "",
      element::to_string(port.get_element_type()), port.get_partial_shape().to_string());
}

// NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): Python owns it
const PortHandle& handle_in(const PortHandle& handle) { return handle; }
const PortHandle& handle_in(const PortNode& node) { return node.port; }

template <class Class>
void bind_contents(nb::class_<Class>& type) {
  def_getter(type, "element_type",
             [](const Class& self) { return handle_in(self).current().get_element_type(); });
  def_getter(type, "partial_shape",
             [](const Class& self) { return handle_in(self).current().get_partial_shape(); });
  def_getter(
      type, "shape",
      [](const Class& self) { return to_shape_object(handle_in(self).current().get_shape()); },
      "Raises `Error` if the shape is dynamic.");
  const auto get = [](const Class& self) { return layout_of(handle_in(self)); };
  const auto set = [](Class& self, const Layout& layout) { set_layout(handle_in(self), layout); };
  type.def_prop_rw("layout", get, set).def("get_layout", get).def("set_layout", set, "layout"_a);
}

// As OpenVINO's reader of ONNX names them, unless the file does.
std::string friendly_name_of(const PortNode& node) {
  const std::string& own = node.port.current().get_labels().node;
  return !own.empty() ? own : node.port.name() + (node.port.is_input ? "" : "/sink_port_0");
}

void bind_port_node(nb::class_<PortNode>& node) {
  const auto type_name = [](const PortNode& self) {
    return self.port.is_input ? "Parameter" : "Result";
  };
  bind_contents(node);
  def_getter(node, "friendly_name", friendly_name_of);
  node.def("get_type_name", type_name)
      .def(
          "output",
          [](const PortNode& self, size_t index) {
            if (index > 0) throw nb::index_error("the node has one output");
            return self.port;
          },
          "index"_a)
      .def(
          "set_partial_shape",
          [](const PortNode& self, const ShapeLike& shape) {
            model_of(self.port).reshape({{self.port.name(), to_partial_shape(shape)}});
          },
          "shape"_a)
      .def("__repr__", [=](const PortNode& self) {
        return fmt::format("<{} {:?}>", type_name(self), friendly_name_of(self));
      });
}

}  // namespace

const Port& PortHandle::current() const {
  if (!model.is_valid()) return port;
  const Model& owner = model_of(*this);
  const std::vector<Port>& ports = is_input ? owner.inputs() : owner.outputs();
  const auto found = std::ranges::find(ports, name(), &Port::get_any_name);
  return found == ports.end() ? port : *found;
}

std::vector<PortHandle> to_handles(const std::vector<Port>& ports, bool are_inputs,
                                   nb::handle model) {
  std::vector<PortHandle> handles;
  handles.reserve(ports.size());
  for (const Port& port : ports) handles.push_back({port, are_inputs, nb::borrow(model)});
  return handles;
}

void bind_port(nb::module_& module) {
  using Self = const PortHandle&;
  nb::class_<PortHandle> port(module, "Port",
                              "An input or output. Ports of the same name are equal.");
  nb::class_<PortNode> node(module, "PortNode",
                            "The Parameter of an input, or the Result of an output.");
  bind_port_node(node);

  bind_contents(port);
  def_getter(port, "any_name", &PortHandle::name);
  def_getter(port, "names", names_of);
  def_getter(port, "node", [](Self self) { return PortNode{self}; });
  def_getter(port, "index", [](Self /*self*/) { return 0; }, "Which output of its node it is.");
  def_getter(
      port, "tensor",
      [](PortHandle& self) -> nb::typed<nb::object, PortHandle> { return nb::find(self); },
      "The port itself, which also describes its tensor.");
  port.def_prop_ro(
          "is_sequence", [](Self self) { return self.current().get_form().is_sequence; },
          "It carries a list of arrays, each with the port's type and shape.")
      .def_prop_ro(
          "is_optional", [](Self self) { return self.current().get_form().is_optional; },
          "It may carry None. Such an input may also be left out.")
      .def_prop_ro(
          "keys", keys_of,
          "For an output that is a list of dicts, one for each row, their keys. Otherwise None.")
      .def("set_names", set_names, "names"_a)
      .def("add_names", add_names, "names"_a)
      .def(
          "__eq__", [](Self a, Self b) { return a.name() == b.name(); }, nb::is_operator(),
          nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](Self self) { return std::hash<std::string>()(self.name()); })
      .def("__repr__", describe_port);
}

}  // namespace ferrule::python
