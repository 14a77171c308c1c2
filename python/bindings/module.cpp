#include <nanobind/stl/string_view.h>

#include "bindings.hpp"
#include "collector.hpp"
#include "ferrule/core.hpp"
#include "ferrule/device_failure.hpp"
#include "ferrule/interruption.hpp"
#include "numpy_array.hpp"

namespace ferrule::python {
namespace {

template <class Kind>
nb::handle bind_error(nb::module_& module, const char* name, nb::handle base, const char* doc) {
  const nb::exception<Kind> error(module, name, base);
  error.attr("__doc__") = doc;
  return error.ptr();
}

// Translators are tried from the last to the first.
void bind_errors(nb::module_& module) {
  const nb::handle error =
      bind_error<Error>(module, "Error", PyExc_RuntimeError,
                        "Its message names the file, node, input or key at fault.");
  bind_error<Cancelled>(module, "Cancelled", error, "The inference was cancelled.");
  bind_error<DeviceFailure>(module, "DeviceFailure", error,
                            "The fault is the device's, not that of the model or the inputs.");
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
  bind_errors(module);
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
