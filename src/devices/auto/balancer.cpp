#include "devices/auto/balancer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace ferrule {
namespace {

using Lane = Balancer::Lane;

// Times that differ by no more than this factor are a tie, which the user's order decides.
constexpr double kNearlyAsSoon = 1.25;
// A lane that seems too slow is tried again when the others have worked for this many of its calls.
// Its first times are the least sure. In the end trials take under 1% of the time and of the calls.
constexpr auto kCallsBetweenTrials = std::to_array<double>({8, 32, 128});
// One call moves the average by this share, and counts as no more than twice the average, so that a
// new shape or a stall does not put a lane out.
constexpr double kWeightOfACall = 0.125;
// Lanes that add less than this share of the throughput are not worth a long queue.
constexpr double kNegligibleShare = 0.03;

double rate_of(const Lane& lane) { return static_cast<double>(lane.width) / lane.call_seconds; }

double rounds_for_one_more(const Lane& lane) {
  return std::max(1.0, static_cast<double>(lane.calls + 1) / static_cast<double>(lane.width));
}

double time_for_one_more(const Lane& lane) { return lane.call_seconds * rounds_for_one_more(lane); }

bool is_due_a_trial(const Lane& lane) {
  const double calls =
      kCallsBetweenTrials[std::min<size_t>(lane.trials, kCallsBetweenTrials.size() - 1)];
  return lane.calls == 0 && lane.seconds_left_out > calls * lane.call_seconds;
}

}  // namespace

int64_t Balancer::calls_to_fill() const {
  std::vector<Lane> open = lanes_;
  erase_if(open, [](const Lane& lane) { return !lane.is_open; });
  std::ranges::sort(open, {}, &Lane::call_seconds);
  double total_rate = 0;
  int64_t capacity = 0;
  for (const Lane& lane : open) {
    total_rate += rate_of(lane);
    capacity += lane.capacity;
  }
  // Little's law: a lane gets work once calls take as long elsewhere, waiting included.
  double rate = 0, calls = 0;
  for (const Lane& lane : open) {
    if (rate >= (1 - kNegligibleShare) * total_rate) break;
    rate += rate_of(lane);
    calls = rate * lane.call_seconds;
  }
  return std::max<int64_t>(capacity, std::llround(calls));
}

std::optional<size_t> Balancer::first_open_lane(const auto& is_suitable) const {
  for (size_t step = 0; step < lanes_.size(); ++step) {
    const size_t index = (first_in_turn_ + step) % lanes_.size();
    if (lanes_[index].is_open && is_suitable(lanes_[index])) return index;
  }
  return std::nullopt;
}

// How many of the waiting calls the other lanes will finish sooner than this one would finish any.
size_t Balancer::calls_ahead_for(const Lane& lane) const {
  if (policy_ == intel_auto::SchedulePolicy::ROUND_ROBIN) return 0;
  const double deadline = time_for_one_more(lane) / kNearlyAsSoon;
  double ahead = 0;
  for (const Lane& other : lanes_) {
    if (other.is_open && time_for_one_more(other) < deadline)
      ahead += std::floor(deadline * rate_of(other)) - static_cast<double>(other.calls);
  }
  return static_cast<size_t>(ahead);
}

Balancer::Turn Balancer::admit() {
  const auto is_ready = [&](const Lane& lane) {
    return lane.calls < lane.width && calls_ahead_for(lane) == 0;
  };
  const auto time = [](const Lane& lane) {
    return lane.is_open ? time_for_one_more(lane) : HUGE_VAL;
  };
  std::optional<size_t> index = first_open_lane(is_due_a_trial);
  if (!index) index = first_open_lane(is_ready);
  return begin(index.value_or(std::ranges::min_element(lanes_, {}, time) - lanes_.begin()), false);
}

std::optional<std::pair<size_t, Balancer::Turn>> Balancer::admit_one_of(size_t waiting) {
  if (waiting == 0) return std::nullopt;
  if (const auto index = first_open_lane(is_due_a_trial))
    return std::pair(waiting - 1, begin(*index, true));
  const auto index = first_open_lane([&](const Lane& lane) {
    return lane.asynchronous_calls < lane.capacity && calls_ahead_for(lane) < waiting;
  });
  if (!index) return std::nullopt;
  const size_t place = calls_ahead_for(lanes_[*index]);
  return std::pair(place, begin(*index, true));
}

Balancer::Turn Balancer::begin(size_t index, bool is_asynchronous) {
  Lane& lane = lanes_[index];
  // The first calls plan, compile kernels and touch new memory.
  const Turn turn{index, is_asynchronous, lane.calls_done == 0 ? 0 : rounds_for_one_more(lane),
                  !lane.is_timed || is_due_a_trial(lane)};
  lane.trials += is_due_a_trial(lane) && lane.is_timed ? 1 : 0;
  ++lane.calls;
  lane.asynchronous_calls += is_asynchronous ? 1 : 0;
  lane.seconds_left_out = 0;
  if (policy_ == intel_auto::SchedulePolicy::ROUND_ROBIN) first_in_turn_ = index + 1;
  return turn;
}

void Balancer::end(const Turn& turn, std::optional<double> seconds) {
  Lane& lane = lanes_[turn.lane];
  --lane.calls;
  lane.asynchronous_calls -= turn.is_asynchronous ? 1 : 0;
  if (!seconds) return;
  ++lane.calls_done;
  if (turn.rounds == 0) return;

  const double sample = *seconds / turn.rounds;
  if (turn.is_trial) {
    lane.call_seconds = sample;
  } else {
    lane.call_seconds +=
        kWeightOfACall * (std::min(sample, 2 * lane.call_seconds) - lane.call_seconds);
  }
  lane.is_timed = true;
  for (Lane& other : lanes_) {
    if (&other != &lane && other.calls == 0)
      other.seconds_left_out += sample / static_cast<double>(lane.width);
  }
}

void Balancer::forget_calls() {
  for (Lane& lane : lanes_) lane.calls = lane.asynchronous_calls = 0;
}

}  // namespace ferrule
