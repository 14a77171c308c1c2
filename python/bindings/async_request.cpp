#include "async_request.hpp"

#include <algorithm>
#include <optional>

#include "collector.hpp"
#include "ferrule/error.hpp"
#include "gil.hpp"
#include "waiting.hpp"

namespace ferrule::python {
namespace {

// As KeyboardInterrupt and SystemExit do, unlike an error that a program may go on after.
bool ends_the_program(nb::handle error) {
  return error.is_valid() && PyErr_GivenExceptionMatches(error.ptr(), PyExc_Exception) == 0;
}

}  // namespace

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
  running_ = has_job_ = true;
  is_dismissed_ = false;
  std::swap(userdata_, userdata);
  try {
    collector::watch(self_);
    start_on_stream();
  } catch (const std::exception&) {
    running_ = has_job_ = false;
    std::swap(userdata_, userdata);
    collector::forget(self_);
    events_->notify();
    throw;
  }
}

void AsyncRequest::start_on_stream() {
  std::optional<GilRelease> released;
  if (is_stateful()) released.emplace();  // it may have to compile for its initial values
  request_.start_async();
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
  const RequestObject self = nb::borrow(self_);
  if (!wait_for_jobs({&self, 1}, settle, timeout)) return false;
  raise_error();
  return true;
}

bool AsyncRequest::wait_for_jobs(std::span<const RequestObject> requests,
                                 const std::function<bool()>& is_done,
                                 std::chrono::nanoseconds timeout) {
  try {
    return wait_until(is_done, *unwrap(requests.front()).events_, timeout);
  } catch (const nb::python_error& error) {
    if (ends_the_program(error.value())) dismiss_jobs(requests);
    throw;
  }
}

void AsyncRequest::dismiss_jobs(std::span<const RequestObject> requests) {
  // One that is queued behind another's long job stays busy until its turn.
  constexpr std::chrono::seconds kPatience(1);
  for (const RequestObject& request : requests) {
    AsyncRequest& own = unwrap(request);
    own.is_dismissed_ = own.has_job_;
    if (own.has_job_) own.cancel();
  }
  const auto is_rid_of_it = [](AsyncRequest& own) {
    if (own.is_dismissed_) own.collect();
    return !own.is_dismissed_;
  };
  wait_until([&] { return std::ranges::all_of(requests, is_rid_of_it, unwrap); },
             *unwrap(requests.front()).events_, kPatience);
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
    if (!job_error_ && !is_dismissed_) job_error_ = std::current_exception();
  }
  running_ = has_job_ = false;
  collector::forget(self_);
  return !std::exchange(is_dismissed_, false) && has_results_;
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
  if (!callback_error_.is_valid() || ends_the_program(error.value())) {
    callback_error_ = nb::borrow(error.value());
  }
}

void AsyncRequest::collect_while_waiting() {
  if (job_has_ended_) collector::note_help();
  collect();
  if (ends_the_program(callback_error_)) raise_error();
}

void AsyncRequest::raise_error() {
  if (const nb::object error = std::move(callback_error_); error.is_valid()) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
  if (job_error_) std::rethrow_exception(std::exchange(job_error_, nullptr));
}

void AsyncRequest::wait_for_stream(std::chrono::steady_clock::time_point deadline) {
  try {
    request_.wait_for(deadline - std::chrono::steady_clock::now());
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell
  }
}

void AsyncRequest::abandon() {
  Request::operator=(Request(model_));
  listen_for_ends();
  job_has_ended_ = has_job_ = false;
  callback_thread_ = {};
  job_error_ = std::make_exception_ptr(Error("the job was started before the process forked"));
}

}  // namespace ferrule::python
