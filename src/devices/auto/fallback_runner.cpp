#include "devices/auto/fallback_runner.hpp"

namespace ferrule {

void FallbackRunner::begin(const Call& call) {
  call_ = &call;
  profiled_before_ = call.profile.size();
}

bool FallbackRunner::must_rerun(Deployment& member, const std::exception_ptr& error) {
  bool reruns = false;
  try {
    if (error) std::rethrow_exception(error);
  } catch (const DeviceFailure& failure) {
    reruns = give_up(member, failure);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is the caller's
  }
  note_end(!error);
  if (reruns) call_->profile.resize(profiled_before_);
  return reruns;
}

void FallbackRunner::run(const Call& call) {
  begin(call);
  for (;;) {
    Deployment::Loan loan = choose();
    std::exception_ptr error;
    try {
      loan.borrow_runner().run(call);
    } catch (...) {
      error = std::current_exception();
    }
    if (must_rerun(loan.lender(), error)) continue;
    if (error) std::rethrow_exception(error);
    return;
  }
}

void FallbackRunner::start(const Call& call, Runner::Listener& listener) {
  begin(call);
  listener_ = &listener;
  submit(/*is_rerun=*/false);
}

void FallbackRunner::start_on(Deployment::Loan loan) noexcept {
  loan_ = std::move(loan);
  try {
    loan_.borrow_runner().start(*call_, *this);
  } catch (...) {  // out of threads or memory, when whoever started the call may be long gone
    on_finished(std::current_exception());
  }
}

void FallbackRunner::on_finished(std::exception_ptr error) noexcept {
  const Deployment::Loan loan = std::move(loan_);
  if (!must_rerun(loan.lender(), error)) return listener_->on_finished(std::move(error));
  error = nullptr;
  submit(/*is_rerun=*/true);
}

}  // namespace ferrule
