#include <fmt/format.h>
#include <nanobind/stl/chrono.h>
#include <nanobind/stl/map.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "async_request.hpp"
#include "bindings.hpp"
#include "callable_model.hpp"
#include "collectable.hpp"
#include "ferrule/printable.hpp"
#include "ports.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

double seconds(const ProfilingInfo& step) {
  return std::chrono::duration<double>(step.real_time).count();
}

void bind_profiling_info(nb::module_& module) {
  nb::class_<ProfilingInfo> info(module, "ProfilingInfo", "One step of an inference.");
  nb::enum_<ProfilingInfo::Status>(info, "Status")
      .value("NOT_RUN", ProfilingInfo::Status::NOT_RUN)
      .value("OPTIMIZED_OUT", ProfilingInfo::Status::OPTIMIZED_OUT)
      .value("EXECUTED", ProfilingInfo::Status::EXECUTED)
      .export_values();
  info.def_ro("node_name", &ProfilingInfo::node_name, "Of fused nodes, the main one.")
      .def_ro("node_type", &ProfilingInfo::node_type, "The core operator.")
      .def_ro("exec_type", &ProfilingInfo::exec_type, "The kernel that ran.")
      .def_ro("status", &ProfilingInfo::status)
      .def_ro("real_time", &ProfilingInfo::real_time)
      .def_ro("cpu_time", &ProfilingInfo::cpu_time)
      .def_prop_ro("seconds", seconds, "`real_time`, without its rounding to microseconds.")
      .def_ro("stream", &ProfilingInfo::stream, "The stream that ran the inference, from 0.")
      .def_ro("flops", &ProfilingInfo::flops, "Twice the multiply-adds that the operator defines.")
      .def_ro("bytes", &ProfilingInfo::bytes, "The size of the inputs, weights and outputs.")
      .def("__repr__", [](const ProfilingInfo& step) {
        return fmt::format("<ProfilingInfo {:?} {} {} {:.3g} s>", step.node_name,
                           printable(step.node_type), step.exec_type, seconds(step));
      });
}

void start_async(AsyncRequest& self, const Inputs& inputs, Userdata userdata, bool share_inputs) {
  if (userdata.is_none()) userdata = self.userdata();
  self.start(to_tensors(self.model(), inputs, share_inputs), std::move(userdata));
}

using Callback = nb::typed<nb::callable, nb::object(Userdata)>;

void set_callback(AsyncRequest& self, Callback callback, Userdata userdata) {
  self.set_callback(std::move(callback), CallbackArguments::userdata);
  self.set_userdata(std::move(userdata));
}

// A name is that of an input or, failing that, of an output.
Tensor tensor_named(AsyncRequest& self, const std::string& name) {
  const auto has_name = [&](const Port& port) {
    return port.get_any_name() == name || port.has_alias(name);
  };
  if (std::ranges::any_of(self.model().inputs(), has_name)) return self.idle().get_tensor(name);
  return self.output_tensor(output_index(self.model(), {name}));
}

using TensorSetter = void (InferRequest::*)(size_t, const Tensor&);

template <TensorSetter kSet>
void bind_setters(nb::class_<AsyncRequest>& request, const char* one, const char* many) {
  request
      .def(
          one,
          [](AsyncRequest& self, size_t index, const Tensor& tensor) {
            (self.idle().*kSet)(index, tensor);
          },
          "index"_a, "tensor"_a)
      .def(
          many,
          [](AsyncRequest& self, const std::map<size_t, Tensor>& tensors) {
            for (const auto& [index, tensor] : tensors) (self.idle().*kSet)(index, tensor);
          },
          "tensors"_a);
}

void bind_tensors(nb::class_<AsyncRequest>& request) {
  using Self = AsyncRequest&;
  using Name = std::variant<std::string, PortHandle>;
  static constexpr auto name_of = [](const Name& key) {
    const auto* port = std::get_if<PortHandle>(&key);
    return port != nullptr ? port->name() : std::get<std::string>(key);
  };
  request
      .def(
          "get_tensor", [](Self self, const Name& key) { return tensor_named(self, name_of(key)); },
          "name"_a)
      .def(
          "set_tensor",
          [](Self self, const Name& key, const Tensor& tensor) {
            self.idle().set_tensor(name_of(key), tensor);
          },
          "name"_a, "tensor"_a)
      .def(
          "set_tensors",
          [](Self self, const nb::typed<nb::dict, Name, Tensor>& tensors) {
            for (const auto [key, tensor] : tensors) nb::find(self).attr("set_tensor")(key, tensor);
          },
          "inputs"_a)
      .def("get_input_tensor", [](Self self) { return self.idle().get_input_tensor(); })
      .def(
          "get_input_tensor",
          [](Self self, size_t index) { return self.idle().get_input_tensor(index); }, "index"_a)
      .def("get_output_tensor",
           [](Self self) {
             self.model().output();  // which throws if there are several
             return self.output_tensor(0);
           })
      .def("get_output_tensor", &AsyncRequest::output_tensor, "index"_a)
      .def(
          "set_input_tensor",
          [](Self self, const Tensor& tensor) { self.idle().set_input_tensor(tensor); }, "tensor"_a)
      .def(
          "set_output_tensor",
          [](Self self, const Tensor& tensor) { self.idle().set_output_tensor(tensor); },
          "tensor"_a)
      .def_prop_ro("input_tensors",
                   [](Self self) {
                     std::vector<Tensor> tensors;
                     while (tensors.size() < self.model().inputs().size())
                       tensors.push_back(self.idle().get_input_tensor(tensors.size()));
                     return tensors;
                   })
      .def_prop_ro("output_tensors", [](Self self) {
        std::vector<Tensor> tensors;
        while (tensors.size() < self.model().outputs().size())
          tensors.push_back(self.output_tensor(tensors.size()));
        return tensors;
      });
  bind_setters<&InferRequest::set_input_tensor>(request, "set_input_tensor", "set_input_tensors");
  bind_setters<&InferRequest::set_output_tensor>(request, "set_output_tensor",
                                                 "set_output_tensors");
}

}  // namespace

void bind_request(nb::module_& module) {
  bind_profiling_info(module);

  nb::class_<AsyncRequest> request(module, "InferRequest",
                                   "The tensors of one inference at a time.",
                                   collectable<AsyncRequest>());
  request
      .def(
          "infer",
          [](AsyncRequest& self, const Inputs& inputs, bool /*share_inputs*/,
             bool /*share_outputs*/) { return self.infer(inputs); },
          "inputs"_a = nb::none(), "share_inputs"_a = false, "share_outputs"_a = false,
          "Runs the model. `inputs` serve this call only; any others come from `set_tensor`.")
      .def("start_async", start_async, "inputs"_a = nb::none(), "userdata"_a = nb::none(),
           "share_inputs"_a = false,
           "Starts an inference on a copy of `inputs` or, with `share_inputs`, on them in place.")
      .def("wait", &AsyncRequest::wait,
           "Waits for the inference and its callback, and raises the error of either.")
      .def("wait_for", &AsyncRequest::wait_for, "timeout"_a,
           "The same, but returns False after `timeout` milliseconds.")
      .def("cancel", &AsyncRequest::cancel,
           "Makes a queued or running inference end in `Cancelled`.")
      .def("set_callback", set_callback, "callback"_a, "userdata"_a = nb::none(),
           "`callback(userdata)` follows each asynchronous inference that succeeds.")
      .def_prop_ro("userdata", &AsyncRequest::userdata)
      .def_prop_ro("results", &AsyncRequest::results, "The outputs of the last inference.")
      .def_prop_ro(
          "latency", [](const AsyncRequest& self) { return self.latency().count(); },
          "Of the last inference, in milliseconds.")
      .def_prop_ro("model_inputs",
                   [](const AsyncRequest& self) { return to_handles(self.model().inputs(), true); })
      .def_prop_ro(
          "model_outputs",
          [](const AsyncRequest& self) { return to_handles(self.model().outputs(), false); })
      .def(
          "get_compiled_model",
          [](const AsyncRequest& self) { return CallableModel(self.model()); },
          nb::sig("def get_compiled_model(self) -> CompiledModel"));
  def_getter(
      request, "profiling_info",
      [](AsyncRequest& self) { return self.idle().get_profiling_info(); },
      "The steps of the last inference, if the model was compiled with PERF_COUNT.");
  request
      .def(
          "query_state", [](AsyncRequest& self) { return self.idle().query_state(); },
          "The variables of a stateful model, as this request has them.")
      .def("reset_state", [](AsyncRequest& self) { self.idle().reset_state(); });
  bind_tensors(request);
}

}  // namespace ferrule::python
