#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/detail/nb_list.h>

#include <string>

#include "ferrule/shape.hpp"
#include "text.hpp"

namespace nb = nanobind;

template <>
struct nb::detail::type_caster<ferrule::Shape> : list_caster<ferrule::Shape, int64_t> {};

namespace ferrule::python {

/// Adds a read-only attribute, and the method "get_NAME" that OpenVINO has beside it.
template <class Class>
void def_getter(Class& type, const char* name, const auto& getter, const char* doc = "") {
  type.def_prop_ro(name, getter, doc).def(("get_" + std::string(name)).c_str(), getter, doc);
}

// Each adds its classes to the module. Signatures can name only classes that are already there.
void bind_shapes(nb::module_& module);
void bind_layout(nb::module_& module);
void bind_element_type(nb::module_& module);
void bind_port(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_runtime_info(nb::module_& module);
void bind_model(nb::module_& module);
void bind_preprocess(nb::module_& module);
void bind_results(nb::module_& module);
void bind_variable_state(nb::module_& module);
void bind_request(nb::module_& module);
void bind_compiled_model(nb::module_& module);
void bind_infer_queue(nb::module_& module);
void bind_properties(nb::module_& module);
void bind_core(nb::module_& module);
/// Adds to Core and CompiledModel.
void bind_exports(nb::module_& module);

}  // namespace ferrule::python
