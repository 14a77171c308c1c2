#include "devices/auto/shortlist.hpp"

#include <algorithm>
#include <map>

namespace ferrule {
namespace {

// An accelerator takes seconds to start, and its forecast is the rougher. So it has to promise this
// many times the CPU's speed.
constexpr double kAcceleratorMargin = 1.5;

double time_for_goal(const Forecast& forecast, const Settings& settings) {
  const bool wants_latency = settings.get(hint::performance_mode) == hint::PerformanceMode::LATENCY;
  return wants_latency ? forecast.latency : forecast.interval;
}

}  // namespace

std::string describe_duration(double seconds) {
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  return seconds >= 0.9995e-3 ? fmt::format("{:.3g} ms", seconds * 1e3)
                              : fmt::format("{:.3g} us", seconds * 1e6);
}

std::string reason_to_stay_on(const Target& cpu, const TracedModel& model,
                              const Settings& settings) {
  if (model.is_staged()) return "the model runs in stages, which only the CPU can do";
  const double own = time_for_goal(cpu.forecast(model.cost()), settings);
  if (own >
      kAcceleratorMargin * time_for_goal(forecast_on_ideal_accelerator(model.cost()), settings))
    return "";
  return fmt::format("the CPU takes an estimated {}, and launches and transfers would eat any gain",
                     describe_duration(own));
}

std::vector<std::string> Shortlist::names() const {
  std::vector<std::string> names(members.size());
  std::ranges::transform(members, names.begin(), &Member::name);
  return names;
}

void Shortlist::rank(const ModelCost& cost) {
  if (members.size() < 2) return;
  std::map<std::string, double> scores;
  std::vector<std::string> estimates;
  for (const Member& member : members) {
    const double time = time_for_goal(member.forecast(cost), settings);
    scores[member.name()] = member.name() == "CPU" ? time : time * kAcceleratorMargin;
    estimates.push_back(fmt::format("{} on {}", describe_duration(time), member.name()));
  }
  std::ranges::stable_sort(members, {},
                           [&](const Member& member) { return scores[member.name()]; });
  settings.remark(
      fmt::format("An inference takes an estimated {}. To rank above the CPU, a device must be {} "
                  "times as fast.",
                  join(estimates), kAcceleratorMargin));
}

void Shortlist::drop_those_that_refuse(const TracedModel& model, bool is_users_list) {
  if (members.size() < 2) return;  // the only one can say so itself
  erase_if(members, [&](const Member& member) {
    const std::string refusals = member.refusals(model);
    if (!refusals.empty())
      pass_over(member.name(), "it cannot run these nodes: " + refusals, is_users_list);
    return !refusals.empty();
  });
}

void Shortlist::yield_to_higher_priorities(bool drops) {
  if (members.size() < 2) return;
  const auto taken = std::ranges::stable_partition(members, [&](const Member& member) {
    return !claims->is_outranked(member.name(), settings.get(hint::model_priority));
  });
  for (const Member& member : taken)
    settings.remark(fmt::format("{} has a model of higher priority.", member.name()));
  if (drops && taken.size() < members.size()) {
    members.erase(taken.begin(), taken.end());
  } else if (!drops) {
    std::ranges::reverse(taken);  // if it must share a device, then the least wanted
  }
}

std::shared_ptr<const Claims::Claim> Shortlist::claim(const std::string& device) const {
  return claims->make(device, settings.get(hint::model_priority));
}

std::string Shortlist::pass_over(const std::string& device, const std::string& obstacle,
                                 bool warns) {
  obstacles.push_back(fmt::format("{}: {}", device, obstacle));
  std::string sentence = fmt::format("{} is passed over: {}.", device, obstacle);
  warns ? settings.warn(sentence) : settings.remark(sentence);
  return sentence;
}

void Shortlist::fail_for_want_of_a_device() const {
  fail("{} has no device for the model. {}", settings.device(), join(obstacles, ". "));
}

}  // namespace ferrule
