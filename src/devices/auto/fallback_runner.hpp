#pragma once

#include "devices/auto/deployment.hpp"
#include "ferrule/device_failure.hpp"

namespace ferrule {

/// Runs each call on some member, and again on another if that one fails it. An error that is not a
/// `DeviceFailure` would be the same anywhere, and goes straight to the caller.
class FallbackRunner : public Runner, Runner::Listener {
 public:
  void run(const Call& call) final;
  void start(const Call& call, Runner::Listener& listener) final;
  /// What `submit` does, at once or later.
  void start_on(Deployment::Loan loan) noexcept;

 private:
  /// For a call that starts now.
  virtual Deployment::Loan choose() = 0;
  virtual void submit(bool /*is_rerun*/) { start_on(choose()); }
  /// True if another member will take the call.
  virtual bool give_up(Deployment& failed, const DeviceFailure& failure) = 0;
  /// The member is done with the call.
  virtual void note_end(bool /*has_succeeded*/) {}

  void begin(const Call& call);
  bool must_rerun(Deployment& member, const std::exception_ptr& error);
  void on_finished(std::exception_ptr error) noexcept final;

  const Call* call_ = nullptr;
  size_t profiled_before_ = 0;
  Runner::Listener* listener_ = nullptr;
  Deployment::Loan loan_;
};

}  // namespace ferrule
