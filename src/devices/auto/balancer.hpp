#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ferrule/properties.hpp"

namespace ferrule {

/// Decides which of MULTI's members takes which call, from how long their calls have taken. A
/// member takes only a call that the faster ones would not finish sooner. It reads no clock and
/// holds no lock.
class Balancer {
 public:
  struct Lane {
    /// The calls that it runs side by side, and the asynchronous ones that it is given at once.
    int64_t width;
    int64_t capacity;
    /// Of a call that does not have to wait there. A forecast, until one has been timed.
    double call_seconds;

    bool is_open = true;
    bool is_timed = false;
    int64_t calls = 0;
    int64_t asynchronous_calls = 0;
    int64_t calls_done = 0;
    /// How long the others have worked since it last had a call.
    double seconds_left_out = 0;
    int64_t trials = 0;
  };

  /// One call on a lane.
  struct Turn {
    size_t lane;
    bool is_asynchronous;
    /// Its time is this many of the lane's `call_seconds`; 0 if it says nothing of them.
    double rounds;
    /// Its time replaces what is known of the lane.
    bool is_trial;
  };

  Balancer(std::vector<Lane> lanes, intel_auto::SchedulePolicy policy)
      : lanes_(std::move(lanes)), policy_(policy) {}

  const std::vector<Lane>& lanes() const { return lanes_; }
  /// How many calls must be under way for every lane that matters to be kept busy.
  int64_t calls_to_fill() const;

  /// For a synchronous call, which waits at its lane if it has to.
  Turn admit();
  /// One of the asynchronous calls that wait, by its place among them, if a lane should take it
  /// now.
  std::optional<std::pair<size_t, Turn>> admit_one_of(size_t waiting);
  /// `seconds` is none for a call that ended in an error.
  void end(const Turn& turn, std::optional<double> seconds);
  void close(size_t lane) { lanes_[lane].is_open = false; }
  /// For the child of a fork, where they never end.
  void forget_calls();

 private:
  std::optional<size_t> first_open_lane(const auto& is_suitable) const;
  size_t calls_ahead_for(const Lane& lane) const;
  Turn begin(size_t index, bool is_asynchronous);

  std::vector<Lane> lanes_;
  intel_auto::SchedulePolicy policy_;
  size_t first_in_turn_ = 0;
};

}  // namespace ferrule
