#pragma once

#include <Python.h>
#include <cxxabi.h>

#include <chrono>
#include <thread>

namespace ferrule::python {

/// Makes a call that may have to take the GIL, as any Python code may. At exit, Python before 3.14
/// ends a daemon thread by unwinding it from there, which would abort the process. The thread waits
/// for the end instead, as later versions make it.
auto call_or_await_exit(auto call) {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

/// Lets other Python threads run during its lifetime.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    call_or_await_exit([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace ferrule::python
