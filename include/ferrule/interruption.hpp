#pragma once

#include <chrono>
#include <exception>
#include <functional>

#include "ferrule/error.hpp"
#include "ferrule/export.hpp"

namespace ferrule {

/// The error of an inference that was cancelled or interrupted.
class FERRULE_API Cancelled : public Error {
 public:
  using Error::Error;
};

/// Ends other work that is interrupted. It is no `Error`, since nothing is at fault, and so nothing
/// falls back on another way of doing the work.
class FERRULE_API Interrupted : public std::exception {
 public:
  const char* what() const noexcept override;
};

/// While it lives, long work on this thread asks `is_wanted` ten times a second, and stops once
/// that is true: `infer` with `Cancelled`, and reading, reshaping and compiling with `Interrupted`.
///
/// The function is called on this thread, in the middle of the work. So it must not throw, nor
/// compile, run or wait for a model.
class FERRULE_API Interruption {
 public:
  explicit Interruption(std::function<bool()> is_wanted);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

 private:
  friend bool is_interrupted();
  bool has_come();

  std::function<bool()> is_wanted_;
  Interruption* outer_;
  std::chrono::nanoseconds next_question_{};  // zero until the work has first looked
  bool has_come_ = false;
};

}  // namespace ferrule
