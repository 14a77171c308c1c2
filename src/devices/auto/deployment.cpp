#include "devices/auto/deployment.hpp"

namespace ferrule {

Deployment::Loan::Loan(Deployment& lender) : lender_(lender.shared_from_this()) {
  const std::lock_guard lock(lender.mutex_);
  ++lender.loans_;
}

Deployment::Loan& Deployment::Loan::operator=(Loan other) noexcept {
  std::swap(lender_, other.lender_);
  std::swap(runner_, other.runner_);
  return *this;
}

Deployment::Loan::~Loan() {
  if (!lender_) return;
  const std::lock_guard lock(lender_->mutex_);
  if (runner_ != nullptr) lender_->idle_.push_back(runner_);
  --lender_->loans_;
  lender_->free_if_drained();
}

Runner& Deployment::Loan::borrow_runner() {
  const std::lock_guard lock(lender_->mutex_);
  std::vector<Runner*>& idle = lender_->idle_;
  if (idle.empty()) {
    idle.reserve(lender_->runners_.size() + 1);  // so that giving it back cannot fail
    idle.push_back(lender_->runners_.emplace_back(lender_->executable_->create_runner()).get());
  }
  runner_ = idle.back();
  idle.pop_back();
  return *runner_;
}

void Deployment::retire() {
  const std::lock_guard lock(mutex_);
  is_retired_ = true;
  free_if_drained();
}

// With the lock held, so that `close` waits for it, and the process does not exit meanwhile.
void Deployment::free_if_drained() {
  if (!is_retired_ || loans_ > 0) return;
  runners_.clear();
  executable_.reset();
}

void Deployment::close() {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Executable> executable = std::move(executable_);
  const std::vector<std::unique_ptr<Runner>> runners = std::move(runners_);
  lock.unlock();  // its threads have loans to end
}

}  // namespace ferrule
