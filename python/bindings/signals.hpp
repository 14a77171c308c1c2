#pragma once

#include <optional>
#include <type_traits>

#include "bindings.hpp"
#include "ferrule/interruption.hpp"
#include "gil.hpp"

namespace ferrule::python {

/// Throws in a signal handler that has come in the middle of the engine's work. That work holds its
/// stream and its threads, so waiting for those would never end.
void refuse_within_interrupted_work();

/// Runs Python's signal handlers during long work on the main thread, and interrupts the work if
/// one raises, as Ctrl-C's does. That takes the GIL while the engine holds locks, so whatever may
/// wait for such a lock has to release the GIL.
class SignalWatch {
 public:
  SignalWatch() { refuse_within_interrupted_work(); }
  /// Throws, once, what a handler has raised.
  void raise_error();

 private:
  bool has_handler_raised();

  std::optional<nb::python_error> error_;
  Interruption interruption_{[this] { return has_handler_raised(); }};
};

/// Gives the result of `work`, unless a signal's handler raises meanwhile.
auto interruptibly(auto work) {
  SignalWatch signals;
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      signals.raise_error();
    } else {
      auto result = work();
      signals.raise_error();
      return result;
    }
  } catch (const std::exception&) {
    signals.raise_error();
    throw;
  }
}

/// The same, while other Python threads run.
auto without_gil(auto work) {
  return interruptibly([&] {
    const GilRelease released;
    return work();
  });
}

}  // namespace ferrule::python
