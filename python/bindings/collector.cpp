#include "collector.hpp"

#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "async_request.hpp"
#include "event_count.hpp"
#include "gil.hpp"

namespace ferrule::python::collector {
namespace {

using namespace nb::literals;

// While other threads collect, waking for every job would only fight them for the GIL. This is the
// most that a callback is delayed instead: a fifth of Python's own switch interval.
constexpr std::chrono::milliseconds kPauseWhileHelped(1);

EventCount ended_jobs;
// The GIL guards these. The list is never destroyed, since that would need the interpreter.
std::vector<nb::object>& watched = *new std::vector<nb::object>;
bool has_thread = false;
bool was_helped = false;

void for_each_watched(void (AsyncRequest::*action)()) {
  // The action changes the list.
  for (const nb::object& request : std::vector(watched)) (unwrap(request).*action)();
}

void collect_forever() {
  while (true) {
    const uint32_t seen = ended_jobs.count();
    for_each_watched(&AsyncRequest::collect);
    const bool should_pause = std::exchange(was_helped, false);
    const GilRelease released;
    if (should_pause) std::this_thread::sleep_for(kPauseWhileHelped);
    ended_jobs.wait_past(seen);
  }
}

void start_thread() {
  nb::module_::import_("threading")
      .attr("Thread")("target"_a = nb::cpp_function(collect_forever),
                      "name"_a = "ferrule-callbacks", "daemon"_a = true)
      .attr("start")();
}

// When no Python code can run any more, so that none sees its job fail, and before the drivers of
// GPUs are torn down.
void stop_jobs_at_exit() {
  // A daemon thread's endless call may hold the stream that a job is queued for.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  for (const nb::object& request : watched) unwrap(request).cancel();
  for (const nb::object& request : watched) unwrap(request).wait_for_stream(deadline);
}

void reset_in_child() {
  for_each_watched(&AsyncRequest::abandon);
  watched.clear();
  has_thread = false;
}

}  // namespace

void register_exit_and_fork_handlers() {
  Py_AtExit(stop_jobs_at_exit);
  nb::module_::import_("os").attr("register_at_fork")("after_in_child"_a =
                                                          nb::cpp_function(reset_in_child));
}

void watch(nb::handle request) {
  watched.push_back(nb::borrow(request));
  if (!std::exchange(has_thread, true)) start_thread();
}

void forget(nb::handle request) {
  erase_if(watched, [&](const nb::object& each) { return each.is(request); });
}

void wake() { ended_jobs.notify(); }

void note_help() { was_helped = true; }

}  // namespace ferrule::python::collector
