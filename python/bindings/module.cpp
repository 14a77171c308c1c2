#include <nanobind/stl/string_view.h>

#include "bindings.hpp"
#include "collector.hpp"
#include "ferrule/core.hpp"
#include "ferrule/error.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {
namespace {

void bind_error(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  error.attr("__doc__") = "Its message names the file, node, input or key at fault.";
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_bindings, module) {
  using namespace ferrule::python;

  // A model that a daemon thread still holds at exit is no leak worth a warning.
  nb::set_leak_warnings(false);
  import_numpy();
  collector::register_exit_and_fork_handlers();

  module.def("get_version", ferrule::get_version);
  module.def("get_supported_operators", ferrule::get_supported_operators);
  bind_error(module);
  bind_shapes(module);
  bind_layout(module);
  bind_element_type(module);
  bind_port(module);
  bind_tensor(module);
  bind_runtime_info(module);
  bind_model(module);
  bind_preprocess(module);
  bind_results(module);
  bind_variable_state(module);
  bind_request(module);
  bind_compiled_model(module);
  bind_infer_queue(module);
  bind_properties(module);
  bind_core(module);
  bind_exports(module);
}
