#pragma once

#include <span>
#include <vector>

#include "runtime/executable.hpp"

namespace ferrule::batch {

/// One request's call, on its way through a batch.
struct Ticket {
  const Call* call = nullptr;
  /// Null if the caller waits.
  Runner::Listener* listener = nullptr;
  std::exception_ptr error = {};
  /// The caller that waits has been interrupted.
  std::atomic<bool> is_withdrawn = false;

  bool is_unwanted() const { return is_withdrawn || call->is_cancelled; }
};

/// What it takes to run one batch at a time on a compiled `batched_graph`.
class Lane {
 public:
  explicit Lane(Executable& batched) : batched_(batched) {}

  /// The calls' inputs have the same shapes. Each gets its outputs, or an error of its own.
  void run(std::vector<Ticket*> tickets) noexcept;

 private:
  void run_together(std::span<Ticket* const> tickets);
  void stack_inputs(std::span<Ticket* const> tickets);
  void hand_out(size_t position, const Call& call) const;

  Executable& batched_;
  std::unique_ptr<Runner> runner_;  // made by the first batch, which can report a failure
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<ProfilingInfo> profile_;
};

}  // namespace ferrule::batch
