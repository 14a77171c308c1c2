#include "async_request.hpp"

#include <algorithm>

#include "collector.hpp"
#include "ferrule/error.hpp"
#include "gil.hpp"
#include "waiting.hpp"

namespace ferrule::python {

RequestObject AsyncRequest::create(const CompiledModel& model, std::shared_ptr<EventCount> events) {
  auto* request = new AsyncRequest(model, std::move(events));
  nb::object self = nb::cast(request, nb::rv_policy::take_ownership);
  request->self_ = self;
  return self;
}

AsyncRequest::AsyncRequest(const CompiledModel& model, std::shared_ptr<EventCount> events)
    : Request(model), events_(std::move(events)) {
  listen_for_ends();
}

void AsyncRequest::listen_for_ends() {
  request_.set_callback([this](const std::exception_ptr& /*thrown again by wait*/) {
    ended_at_ = std::chrono::steady_clock::now();
    job_has_ended_ = true;
    events_->notify();
    collector::wake();
  });
}

Results AsyncRequest::infer(const Inputs& inputs) {
  if (!inputs.is_none()) unset_job_inputs();
  const auto start = std::chrono::steady_clock::now();
  Results results = Request::infer(inputs);
  started_at_ = start;
  ended_at_ = std::chrono::steady_clock::now();
  return results;
}

void AsyncRequest::start(InputTensors inputs, Userdata userdata) {
  InferRequest& request = idle();
  // Freeing an array can run any Python code, so the old ones last until the request is claimed.
  const InputTensors old_inputs = job_inputs_;
  if (!inputs.empty()) {
    unset_job_inputs();
    job_inputs_ = std::move(inputs);
    for (size_t index = 0; index < job_inputs_.size(); ++index) {
      if (job_inputs_[index]) request.set_input_tensor(index, *job_inputs_[index]);
    }
  }
  has_results_ = false;
  started_at_ = std::chrono::steady_clock::now();
  request.start_async();
  running_ = has_job_ = true;
  std::swap(userdata_, userdata);
  collector::watch(self_);
}

// So that a call which leaves an input out cannot run on an earlier call's.
void AsyncRequest::unset_job_inputs() {
  for (size_t index = 0; index < job_inputs_.size(); ++index) {
    if (const Tensor input = job_inputs_[index].value_or(Tensor())) {
      const Tensor current = idle().get_input_tensor(index);
      if (current && current.data() == input.data()) request_.set_input_tensor(index, Tensor());
    }
    job_inputs_[index].reset();
  }
}

void AsyncRequest::wait() { wait_at_most(std::chrono::nanoseconds::max()); }

bool AsyncRequest::wait_for(double milliseconds) {
  constexpr double kCentury = 3e12;  // still fits a count of nanoseconds
  if (!(milliseconds >= 0)) throw Error("the timeout must be 0 or more milliseconds");
  const std::chrono::duration<double, std::milli> timeout(std::min(milliseconds, kCentury));
  return wait_at_most(std::chrono::ceil<std::chrono::nanoseconds>(timeout));
}

bool AsyncRequest::wait_at_most(std::chrono::nanoseconds timeout) {
  const auto settle = [this] {
    collect_while_waiting();
    return is_settled();
  };
  if (!wait_until(settle, *events_, timeout)) return false;
  raise_error();
  return true;
}

void AsyncRequest::set_callback(nb::object callback, CallbackArguments arguments) {
  callback_arguments_ = arguments;
  callback_ = std::move(callback);
}

bool AsyncRequest::is_calling_back_elsewhere() const {
  return callback_thread_ != std::thread::id() && !is_calling_back_here();
}

void AsyncRequest::collect() {
  if (!job_has_ended_ || is_calling_back_elsewhere()) return;
  job_has_ended_ = false;
  const nb::object alive = nb::borrow(self_);
  const std::thread::id outer_thread = std::exchange(callback_thread_, std::this_thread::get_id());
  if (finish_job() && callback_.is_valid()) run_callback();
  callback_thread_ = outer_thread;
  events_->notify();
  // A job that was started during the callback could not be collected until now.
  if (job_has_ended_) collector::wake();
}

bool AsyncRequest::finish_job() {
  try {
    if (!request_.wait_for({})) {
      const GilRelease released;
      request_.wait();
    }
    has_results_ = true;
  } catch (const std::exception&) {
    if (!job_error_) job_error_ = std::current_exception();
  }
  running_ = has_job_ = false;
  collector::forget(self_);
  return has_results_;
}

void AsyncRequest::run_callback() {
  // The callback may replace either.
  const nb::object callback = callback_;
  const nb::object userdata = userdata_;
  const nb::object result = nb::steal(call_or_await_exit([&] {
    return callback_arguments_ == CallbackArguments::userdata
               ? PyObject_CallOneArg(callback.ptr(), userdata.ptr())
               : PyObject_CallFunctionObjArgs(callback.ptr(), self_.ptr(), userdata.ptr(), nullptr);
  }));
  if (result.is_valid()) return;
  const nb::python_error error;
  if (!callback_error_.is_valid() || error.matches(PyExc_KeyboardInterrupt)) {
    callback_error_ = nb::borrow(error.value());
  }
}

void AsyncRequest::collect_while_waiting() {
  if (job_has_ended_) collector::note_help();
  collect();
  if (PyErr_GivenExceptionMatches(callback_error_.ptr(), PyExc_KeyboardInterrupt)) raise_error();
}

void AsyncRequest::raise_error() {
  if (const nb::object error = std::move(callback_error_); error.is_valid()) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
  if (job_error_) std::rethrow_exception(std::exchange(job_error_, nullptr));
}

void AsyncRequest::wait_for_stream() {
  wait_until([this] { return !has_job_ || job_has_ended_; }, *events_);
}

void AsyncRequest::abandon() {
  Request::operator=(Request(model_));
  listen_for_ends();
  job_has_ended_ = has_job_ = false;
  callback_thread_ = {};
  job_error_ = std::make_exception_ptr(Error("the job was started before the process forked"));
}

}  // namespace ferrule::python
