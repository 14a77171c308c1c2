#include "signals.hpp"

#include <unistd.h>

#include <thread>

namespace ferrule::python {
namespace {

std::thread::id thread_in_handlers;  // guarded by the GIL

}  // namespace

void refuse_within_interrupted_work() {
  if (thread_in_handlers != std::this_thread::get_id()) return;
  throw Error("a signal handler cannot use a model while the call that it interrupts is running");
}

void SignalWatch::raise_error() {
  if (!error_) return;
  error_->restore();
  error_.reset();
  throw nb::python_error();
}

bool SignalWatch::has_handler_raised() {
  if (gettid() != getpid()) return false;  // only the main thread runs them
  const nb::gil_scoped_acquire gil;
  thread_in_handlers = std::this_thread::get_id();
  if (PyErr_CheckSignals() < 0) error_.emplace();
  thread_in_handlers = {};
  return error_.has_value();
}

}  // namespace ferrule::python
