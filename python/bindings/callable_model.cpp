#include "callable_model.hpp"

#include <nanobind/stl/vector.h>

#include "async_request.hpp"
#include "bindings.hpp"
#include "ports.hpp"
#include "properties.hpp"
#include "signals.hpp"

namespace ferrule::python {

using namespace nb::literals;

Request& CallableModel::own_request() {
  if (own_request_) return *own_request_;
  Request& request = own_request_.emplace(*this);
  if (!request.is_stateful()) idle_requests_.push_back(request);
  return request;
}

std::vector<VariableState> CallableModel::query_state() {
  Request& request = own_request();
  return request.is_stateful() ? request.idle().query_state() : std::vector<VariableState>();
}

Results CallableModel::call(const Inputs& inputs) {
  Request& request = own_request();
  return request.is_stateful() ? request.infer(inputs) : call_afresh(inputs);
}

Results CallableModel::call_afresh(const Inputs& inputs) {
  if (idle_requests_.empty()) idle_requests_.emplace_back(*this);
  Request request = std::move(idle_requests_.back());
  idle_requests_.pop_back();
  Results results = request.infer(inputs);
  // The caller alone decides how long the results last.
  for (size_t index = 0; index < outputs().size(); ++index) {
    request.idle().set_output_tensor(index, Tensor());
  }
  request.idle().reset_state();
  idle_requests_.push_back(std::move(request));
  return results;
}

void bind_compiled_model(nb::module_& module) {
  nb::class_<CallableModel> model(module, "CompiledModel", "A model that is ready to run.");
  bind_model_interface(model);
  model
      .def(
          "__call__",
          [](CallableModel& self, const Inputs& inputs, bool /*share_inputs*/,
             bool /*share_outputs*/) { return self.call(inputs); },
          "inputs"_a = nb::none(), "share_inputs"_a = true, "share_outputs"_a = false,
          "Runs the model. Any number of threads may call at once. Nothing is copied, whatever the "
          "flags.")
      .def("infer_new_request", &CallableModel::call_afresh, "inputs"_a = nb::none())
      .def("create_infer_request",
           [](const CallableModel& self) { return AsyncRequest::create(self); })
      .def(
          "get_property",
          [](const CallableModel& self, const std::string& key) {
            return without_gil([&] { return self.get_property(key); });
          },
          "property"_a, "The value in force.")
      .def(
          "set_property",
          [](CallableModel& self, const Config& config) {
            const AnyMap settings = to_settings(config);
            without_gil([&] { self.set_property(settings); });
          },
          "properties"_a, "For the keys that SUPPORTED_PROPERTIES lists as RW.")
      .def(
          "get_runtime_model",
          [](const CallableModel& self) {
            return without_gil([&] { return *self.get_runtime_model(); });
          },
          "A copy of the model, in which each node's 'affinity' is the device that runs it.")
      .def("query_state", &CallableModel::query_state,
           "The variables that calling a stateful model keeps.")
      .def("reset_state",
           [](CallableModel& self) {
             for (VariableState& variable : self.query_state()) variable.reset();
           })
      .def(
          "explain",
          [](const CallableModel& self) { return without_gil([&] { return self.explain(); }); },
          "Each property's value and origin, and why the hint chose what it did.");
}

}  // namespace ferrule::python
