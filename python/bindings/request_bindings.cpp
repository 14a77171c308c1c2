#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <string_view>
#include <utility>

#include "async_request.hpp"
#include "bindings.hpp"
#include "collectable.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

double seconds(const ProfilingInfo& step) {
  return std::chrono::duration<double>(step.real_time).count();
}

void bind_profiling_info(nb::module_& module) {
  nb::class_<ProfilingInfo>(module, "ProfilingInfo", "One step of an inference.")
      .def_ro("node_name", &ProfilingInfo::node_name, "Of fused nodes, the main one.")
      .def_ro("node_type", &ProfilingInfo::node_type, "The core operator.")
      .def_ro("exec_type", &ProfilingInfo::exec_type, "The kernel that ran.")
      .def_prop_ro("seconds", seconds)
      .def_ro("stream", &ProfilingInfo::stream, "The stream that ran the inference, from 0.")
      .def_ro("flops", &ProfilingInfo::flops, "Twice the multiply-adds that the operator defines.")
      .def_ro("bytes", &ProfilingInfo::bytes, "The size of the inputs, weights and outputs.")
      .def("__repr__", [](const ProfilingInfo& step) {
        return fmt::format("<ProfilingInfo {:?} {} {} {:.3g} s>", step.node_name, step.node_type,
                           step.exec_type, seconds(step));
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

/// Makes methods of AsyncRequest from those overloads of InferRequest's that take `Key`, or no key.
template <class... Key>
struct Accessor {
  static auto getter(Tensor (InferRequest::*get)(Key...)) {
    return [get](AsyncRequest& self, Key... key) { return (self.idle().*get)(key...); };
  }
  static auto setter(void (InferRequest::*set)(Key..., const Tensor&)) {
    return [set](AsyncRequest& self, Key... key, const Tensor& tensor) {
      (self.idle().*set)(key..., tensor);
    };
  }
};
using Only = Accessor<>;
using ByIndex = Accessor<size_t>;
using ByName = Accessor<std::string_view>;
using ByPort = Accessor<const Port&>;

}  // namespace

void bind_request(nb::module_& module) {
  bind_profiling_info(module);

  nb::class_<AsyncRequest>(module, "InferRequest", "The tensors of one inference at a time.",
                           collectable<AsyncRequest>())
      .def("infer", &AsyncRequest::infer, "inputs"_a = nb::none(),
           "Runs the model. `inputs` serve this call only; any others come from `set_tensor`.")
      .def("start_async", start_async, "inputs"_a = nb::none(), "userdata"_a = nb::none(),
           "share_inputs"_a = false,
           "Starts an inference on a copy of `inputs` or, with `share_inputs`, on them in place.")
      .def("wait", &AsyncRequest::wait,
           "Waits for the inference and its callback, and raises the error of either.")
      .def("wait_for", &AsyncRequest::wait_for, "timeout"_a,
           "The same, but returns False after `timeout` milliseconds.")
      .def("cancel", &AsyncRequest::cancel, "Makes a queued or running inference end in `Error`.")
      .def("set_callback", set_callback, "callback"_a, "userdata"_a = nb::none(),
           "`callback(userdata)` follows each asynchronous inference that succeeds.")
      .def_prop_ro("userdata", &AsyncRequest::userdata)
      .def_prop_ro("results", &AsyncRequest::results, "The outputs of the last inference.")
      .def_prop_ro(
          "profiling_info", [](AsyncRequest& self) { return self.idle().get_profiling_info(); },
          "The steps of the last inference, if the model was compiled with PERF_COUNT.")
      .def("get_tensor", ByName::getter(&InferRequest::get_tensor), "name"_a)
      .def("get_tensor", ByPort::getter(&InferRequest::get_tensor), "port"_a)
      .def("get_input_tensor", Only::getter(&InferRequest::get_input_tensor))
      .def("get_input_tensor", ByIndex::getter(&InferRequest::get_input_tensor), "index"_a)
      .def("get_output_tensor", Only::getter(&InferRequest::get_output_tensor))
      .def("get_output_tensor", ByIndex::getter(&InferRequest::get_output_tensor), "index"_a)
      .def("set_tensor", ByName::setter(&InferRequest::set_tensor), "name"_a, "tensor"_a)
      .def("set_tensor", ByPort::setter(&InferRequest::set_tensor), "port"_a, "tensor"_a)
      .def("set_input_tensor", Only::setter(&InferRequest::set_input_tensor), "tensor"_a)
      .def("set_input_tensor", ByIndex::setter(&InferRequest::set_input_tensor), "index"_a,
           "tensor"_a)
      .def("set_output_tensor", Only::setter(&InferRequest::set_output_tensor), "tensor"_a)
      .def("set_output_tensor", ByIndex::setter(&InferRequest::set_output_tensor), "index"_a,
           "tensor"_a);
}

}  // namespace ferrule::python
