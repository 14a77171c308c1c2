#include "base/checkpoints.hpp"

#include <ctime>
#include <utility>

namespace ferrule {
namespace {

// It seems at once to a person. Python's answer can take 5 ms, while another thread has the GIL.
constexpr std::chrono::milliseconds kBetweenQuestions{100};

// Right to a few milliseconds, and read in a quarter of the time of the exact clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

const char* Interrupted::what() const noexcept { return "the work was interrupted"; }

Interruption::Interruption(std::function<bool()> is_wanted)
    : is_wanted_(std::move(is_wanted)),
      outer_(std::exchange(Stops::of_this_thread().interruption, this)) {}

Interruption::~Interruption() { Stops::of_this_thread().interruption = outer_; }

bool Interruption::has_come() {
  const std::chrono::nanoseconds now = coarse_time();
  if (has_come_ || now < next_question_) return has_come_;
  if (next_question_.count() > 0) {
    const StopScope outside({.interruption = outer_});
    has_come_ = is_wanted_();
  }
  next_question_ = coarse_time() + kBetweenQuestions;
  return has_come_;
}

bool is_interrupted() {
  const auto [flag, interruption] = Stops::of_this_thread();
  return (flag != nullptr && flag->load(std::memory_order_relaxed)) ||
         (interruption != nullptr && interruption->has_come());
}

}  // namespace ferrule
