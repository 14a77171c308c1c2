#pragma once

#include <Python.h>

#include <chrono>
#include <thread>

namespace ferrule::python {

/// Lets other Python threads run during its lifetime.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

  ~GilRelease() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // At exit, Python before 3.14 ends a daemon thread by unwinding it from the call above, which
      // would abort the process. The thread waits for the end instead, as later versions make it.
      while (true) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace ferrule::python
