#include <fmt/format.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "async_request.hpp"
#include "bindings.hpp"
#include "callable_model.hpp"
#include "collectable.hpp"
#include "ferrule/error.hpp"
#include "position.hpp"
#include "signals.hpp"

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// Python's AsyncInferQueue. The C++ one would reuse a request as soon as its stream was done with
/// it; here a request is free only once a Python thread has collected its job.
class InferQueue {
 public:
  using Callback = nb::typed<nb::callable, nb::object(AsyncRequest, Userdata)>;

  InferQueue(const CallableModel& model, int64_t jobs) : model_(model) {
    if (jobs < 0) throw Error(fmt::format("jobs must be 0 or more, found {}", jobs));
    const auto optimal = [&] { return model.get_property(optimal_number_of_infer_requests); };
    requests_.resize(jobs > 0 ? jobs : without_gil(optimal));
    const auto events = std::make_shared<EventCount>();
    std::ranges::generate(requests_, [&] { return AsyncRequest::create(model, events); });
  }

  void set_callback(const Callback& callback) {
    for (const RequestObject& request : requests_) {
      unwrap(request).set_callback(callback, CallbackArguments::request_and_userdata);
    }
  }

  void start_async(const Inputs& inputs, Userdata userdata, bool share_inputs) {
    // The copy is made first, while the streams still have work.
    InputTensors tensors = to_tensors(model_, inputs, share_inputs);
    AsyncRequest& request = unwrap(requests_[idle_request_id()]);
    advance();
    request.start(std::move(tensors), std::move(userdata));
  }

  size_t idle_request_id() {
    if (!find_free(/*may_collect=*/false)) {
      if (all_of(&AsyncRequest::is_calling_back_here)) {
        throw Error("the queue's every request is waiting for this callback to return");
      }
      AsyncRequest::wait_for_jobs(requests_, [this] { return find_free(/*may_collect=*/true); });
    }
    unwrap(requests_[next_]).raise_error();
    return next_;
  }

  bool is_ready() const { return std::ranges::any_of(requests_, &AsyncRequest::is_free, unwrap); }

  void wait_all() {
    AsyncRequest::wait_for_jobs(requests_, [this] { return settle_all(); });
    std::exception_ptr first_error;
    for (const RequestObject& request : requests_) {
      try {
        unwrap(request).raise_error();
      } catch (const std::exception&) {
        if (!first_error) first_error = std::current_exception();
      }
    }
    if (first_error) std::rethrow_exception(first_error);
  }

  const std::vector<RequestObject>& requests() const { return requests_; }

  void for_each_reference(auto visit) { std::ranges::for_each(requests_, visit); }

 private:
  void advance() { next_ = (next_ + 1) % requests_.size(); }

  bool all_of(auto holds) { return std::ranges::all_of(requests_, holds, unwrap); }

  // Moves `next_` to a free request. Going round in turn collects the oldest job first.
  bool find_free(bool may_collect) {
    const size_t first = next_;
    for (size_t offset = 0; offset < requests_.size(); ++offset) {
      const size_t index = (first + offset) % requests_.size();
      AsyncRequest& request = unwrap(requests_[index]);
      if (may_collect) request.collect_while_waiting();
      if (request.is_free()) {
        next_ = index;
        return true;
      }
    }
    return false;
  }

  bool settle_all() {
    const size_t first = next_;
    for (size_t offset = 0; offset < requests_.size(); ++offset) {
      unwrap(requests_[(first + offset) % requests_.size()]).collect_while_waiting();
    }
    // Judged afterwards, since a callback may start a request that had already settled.
    return all_of(&AsyncRequest::is_settled);
  }

  CompiledModel model_;
  std::vector<RequestObject> requests_;
  size_t next_ = 0;
};

std::vector<Userdata> userdata_of(const InferQueue& queue) {
  std::vector<Userdata> all(queue.requests().size());
  std::ranges::transform(queue.requests(), all.begin(),
                         [](nb::handle request) { return unwrap(request).userdata(); });
  return all;
}

}  // namespace

void bind_infer_queue(nb::module_& module) {
  nb::class_<InferQueue>(module, "AsyncInferQueue",
                         "A set of requests that hands each job to an idle one.",
                         collectable<InferQueue>())
      .def(nb::init<const CallableModel&, int64_t>(), "model"_a, "jobs"_a = 0,
           "Zero jobs means OPTIMAL_NUMBER_OF_INFER_REQUESTS.")
      .def("set_callback", &InferQueue::set_callback, "callback"_a,
           "`callback(request, userdata)` follows each inference that succeeds.")
      .def("start_async", &InferQueue::start_async, "inputs"_a = nb::none(),
           "userdata"_a = nb::none(), "share_inputs"_a = false,
           "Waits for an idle request, and starts it.")
      .def("get_idle_request_id", &InferQueue::idle_request_id,
           "Waits for an idle request. It is the one that `start_async` takes next.")
      .def("is_ready", &InferQueue::is_ready, "True if `start_async` would not have to wait.")
      .def("wait_all", &InferQueue::wait_all,
           "Waits for every job and its callback, and raises the error of one that failed.")
      .def_prop_ro("userdata", userdata_of, "That of each request's latest job.")
      .def("__len__", [](const InferQueue& self) { return self.requests().size(); })
      .def("__getitem__",
           [](const InferQueue& self, int64_t index) {
             return self.requests()[position(index, self.requests().size())];
           })
      .def("__iter__", [](const InferQueue& self) -> nb::typed<nb::iterator, AsyncRequest> {
        return nb::iter(nb::cast(self.requests()));
      });
}

}  // namespace ferrule::python
