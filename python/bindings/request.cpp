#include "request.hpp"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <string_view>

#include "ferrule/error.hpp"
#include "gil.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// Holds a flag up during its lifetime.
class Raised {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  Raised(const Raised&) = delete;
  Raised& operator=(const Raised&) = delete;
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

double seconds(const ProfilingInfo& step) {
  return std::chrono::duration<double>(step.real_time).count();
}

void bind_profiling_info(nb::module_& module) {
  nb::class_<ProfilingInfo>(module, "ProfilingInfo", "One step of an inference.")
      .def_ro("node_name", &ProfilingInfo::node_name, "Of fused nodes, the main one.")
      .def_ro("node_type", &ProfilingInfo::node_type, "The core operator.")
      .def_ro("exec_type", &ProfilingInfo::exec_type, "The kernel that ran.")
      .def_prop_ro("seconds", seconds)
      .def_ro("flops", &ProfilingInfo::flops, "Twice the multiply-adds that the operator defines.")
      .def_ro("bytes", &ProfilingInfo::bytes, "The size of the inputs, weights and outputs.")
      .def("__repr__", [](const ProfilingInfo& step) {
        return fmt::format("<ProfilingInfo {:?} {} {} {:.3g} s>", step.node_name, step.node_type,
                           step.exec_type, seconds(step));
      });
}

/// Makes methods of Request from those overloads of InferRequest's that take `Key`, or no key.
template <class... Key>
struct Accessor {
  static auto getter(Tensor (InferRequest::*get)(Key...)) {
    return [get](Request& self, Key... key) { return (self.idle().*get)(key...); };
  }
  static auto setter(void (InferRequest::*set)(Key..., const Tensor&)) {
    return [set](Request& self, Key... key, const Tensor& tensor) {
      (self.idle().*set)(key..., tensor);
    };
  }
};
using Only = Accessor<>;
using ByIndex = Accessor<size_t>;
using ByName = Accessor<std::string_view>;
using ByPort = Accessor<const Port&>;

}  // namespace

Request::Request(const CompiledModel& model)
    : model_(model), request_(model.create_infer_request()) {
  request_.set_output_allocator(
      [](size_t /*index*/, element::Type type, const Shape& shape) { return Tensor(type, shape); });
}

Results Request::infer(const Inputs& inputs) {
  {
    LentInputs lent(model_, idle());
    const Raised running(running_);
    has_results_ = false;
    lent.lend(inputs);
    const GilRelease released;
    request_.infer();
  }
  has_results_ = true;
  return results();
}

Results Request::results() {
  InferRequest& request = idle();
  if (!has_results_) throw Error("the request has no results: its last inference did not finish");
  Results results{.model = model_, .arrays = std::vector<Array>(model_.outputs().size())};
  for (size_t index = 0; index < results.arrays.size(); ++index) {
    results.arrays[index] = view_as_array(request.get_output_tensor(index));
  }
  return results;
}

InferRequest& Request::idle() {
  if (running_) throw Error("the request is busy: give each thread a request of its own");
  return request_;
}

void bind_request(nb::module_& module) {
  bind_profiling_info(module);

  nb::class_<Request>(module, "InferRequest", "The tensors of one inference at a time.")
      .def("infer", &Request::infer, "inputs"_a = nb::none(),
           "Runs the model. `inputs` serve this call only; any others come from `set_tensor`.")
      .def("cancel", &Request::cancel, "Makes an `infer` on another thread raise `Error`.")
      .def_prop_ro("results", &Request::results, "The outputs of the last inference.")
      .def_prop_ro(
          "profiling_info", [](Request& self) { return self.idle().get_profiling_info(); },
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
