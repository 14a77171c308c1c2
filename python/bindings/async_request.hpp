#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "event_count.hpp"
#include "request.hpp"

namespace ferrule::python {

class Userdata : public nb::object {
  NB_OBJECT_DEFAULT(Userdata, object, "typing.Any", is_anything)
};

enum class CallbackArguments : uint8_t { userdata, request_and_userdata };

class AsyncRequest;
using RequestObject = nb::typed<nb::object, AsyncRequest>;

/// Python's InferRequest.
///
/// Handing the GIL to a stream would stall it, and costs more than a small inference. So a stream
/// only marks its job as ended. A Python thread then collects the job and runs the callback: the
/// thread that waits for it if there is one, or else the collector (see collector.hpp).
class AsyncRequest : public Request {
 public:
  /// `events` tells of ended and collected jobs. Requests that are waited for together share it.
  static RequestObject create(const CompiledModel& model,
                              std::shared_ptr<EventCount> events = std::make_shared<EventCount>());
  AsyncRequest(const CompiledModel& model, std::shared_ptr<EventCount> events);

  Results infer(const Inputs& inputs);
  /// `inputs` are as `to_tensors` makes them.
  void start(InputTensors inputs, Userdata userdata);
  void wait();
  bool wait_for(double milliseconds);

  /// Of the last inference, with its wait for a stream.
  std::chrono::duration<double, std::milli> latency() const {
    return ended_at_.load() - started_at_;
  }

  void set_callback(nb::object callback, CallbackArguments arguments);
  void set_userdata(Userdata userdata) { userdata_ = std::move(userdata); }
  Userdata userdata() const { return userdata_; }

  /// If a job has ended, frees the request and runs the callback, whose error it keeps.
  void collect();
  /// The same for a waiting thread, which Ctrl-C must interrupt even in the callback.
  void collect_while_waiting();
  /// True if nothing is left that this thread could wait for.
  bool is_settled() const { return !has_job_ && !is_calling_back_elsewhere(); }
  bool is_free() const { return !running_ && callback_thread_ == std::thread::id(); }
  bool is_calling_back_here() const { return callback_thread_ == std::this_thread::get_id(); }
  /// Throws, once, the error of an inference or a callback.
  void raise_error();

  /// As `wait_until`, for the jobs of requests that share their events. Ctrl-C or `sys.exit` ends
  /// those too, with no callback and no error of their own.
  static bool wait_for_jobs(std::span<const RequestObject> requests,
                            const std::function<bool()>& is_done,
                            std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());
  /// Waits for the inference alone, and not for its callback. It needs no interpreter.
  void wait_for_stream(std::chrono::steady_clock::time_point deadline);
  /// In the child of a fork, where the job will never end: fails it, and starts afresh.
  void abandon();

  void for_each_reference(auto visit) {
    visit(callback_);
    visit(userdata_);
    visit(callback_error_);
  }

 private:
  void listen_for_ends();
  static void dismiss_jobs(std::span<const RequestObject> requests);
  void start_on_stream();
  bool wait_at_most(std::chrono::nanoseconds timeout);
  bool is_calling_back_elsewhere() const;
  void unset_job_inputs();
  bool finish_job();
  void run_callback();

  nb::handle self_;
  std::shared_ptr<EventCount> events_;
  std::atomic<bool> job_has_ended_;
  std::atomic<std::chrono::steady_clock::time_point> ended_at_;

  // The GIL guards the rest.
  std::chrono::steady_clock::time_point started_at_;
  bool has_job_ = false;
  bool is_dismissed_ = false;
  InputTensors job_inputs_;
  nb::object callback_;
  CallbackArguments callback_arguments_{};
  std::thread::id callback_thread_;
  Userdata userdata_ = nb::borrow<Userdata>(nb::none());
  std::exception_ptr job_error_;
  nb::object callback_error_;
};

inline AsyncRequest& unwrap(nb::handle request) { return *nb::inst_ptr<AsyncRequest>(request); }

}  // namespace ferrule::python
