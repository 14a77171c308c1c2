#include <fmt/format.h>

#include "bindings.hpp"
#include "ferrule/infer_request.hpp"

namespace ferrule::python {

void bind_variable_state(nb::module_& module) {
  nb::class_<VariableState>(module, "VariableState",
                            "What a request of a stateful model keeps between inferences.")
      .def_prop_ro("name", &VariableState::get_name)
      .def_prop_rw("state", &VariableState::get_state, &VariableState::set_state,
                   "Reading it and assigning to it both copy the tensor.")
      .def("reset", &VariableState::reset, "The next inference starts from the initial value.")
      .def("__repr__", [](const VariableState& self) {
        return fmt::format("<VariableState {:?}>", self.get_name());
      });
}

}  // namespace ferrule::python
