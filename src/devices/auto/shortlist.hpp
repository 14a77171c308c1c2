#pragma once

#include <memory>
#include <string>
#include <vector>

#include "devices/auto/claims.hpp"
#include "devices/virtual/virtual_device.hpp"

namespace ferrule {

/// The members that a model may go to, the best first, and why the others are out.
struct Shortlist {
  std::vector<Member> members;
  /// Of AUTO or MULTI itself.
  Settings settings;
  std::shared_ptr<Claims> claims;
  /// Each as "GPU: what went wrong".
  std::vector<std::string> obstacles;

  std::vector<std::string> names() const;

  /// By estimated cost, for the goal that the settings state.
  void rank(const ModelCost& cost);
  void drop_those_that_refuse(const TracedModel& model, bool is_users_list);
  /// Puts those that a model of higher priority is on last, or with `drops` leaves them out if
  /// there is another.
  void yield_to_higher_priorities(bool drops);

  std::shared_ptr<const Claims::Claim> claim(const std::string& device) const;
  /// Records an obstacle, and returns the sentence that tells of it.
  std::string pass_over(const std::string& device, const std::string& obstacle, bool warns = true);
  /// Throws, with every obstacle.
  [[noreturn]] void fail_for_want_of_a_device() const;
};

/// Why no accelerator, however fast, would be chosen over this CPU. Empty if one might.
std::string reason_to_stay_on(const Target& cpu, const TracedModel& model,
                              const Settings& settings);

/// "12 us", "1.5 ms".
std::string describe_duration(double seconds);

}  // namespace ferrule
