#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/detail/nb_list.h>

#include "ferrule/shape.hpp"

namespace nb = nanobind;

template <>
struct nb::detail::type_caster<ferrule::Shape> : list_caster<ferrule::Shape, int64_t> {};

namespace ferrule::python {

// Each adds its classes to the module. Signatures can name only classes that are already there.
void bind_shapes(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_model(nb::module_& module);
void bind_results(nb::module_& module);
void bind_request(nb::module_& module);
void bind_compiled_model(nb::module_& module);
void bind_infer_queue(nb::module_& module);
void bind_properties(nb::module_& module);
void bind_core(nb::module_& module);
/// Adds to Core and CompiledModel.
void bind_exports(nb::module_& module);

}  // namespace ferrule::python
