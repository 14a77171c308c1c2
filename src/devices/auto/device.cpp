#include "devices/auto/device.hpp"

#include <algorithm>

#include "devices/auto/ensemble.hpp"
#include "devices/auto/succession.hpp"

namespace ferrule {
namespace {

using hint::PerformanceMode;

bool is_multi(const Settings& settings) { return kind_of(settings.device()) == "MULTI"; }

bool uses_all_members(const Settings& settings) {
  return is_multi(settings) ||
         settings.get(hint::performance_mode) == PerformanceMode::CUMULATIVE_THROUGHPUT;
}

void default_to_throughput_if_multi(Settings& settings) {
  if (is_multi(settings) && !settings.is_given(hint::performance_mode.name()))
    settings.settle(hint::performance_mode.name(), PerformanceMode::THROUGHPUT, "default");
}

// Some of AUTO's settings are for one way of working only.
void report_idle_settings(Shortlist& shortlist) {
  Settings& settings = shortlist.settings;
  if (is_multi(settings)) return;
  if (uses_all_members(settings)) {
    return settings.settle(intel_auto::enable_startup_fallback.name(), false,
                           hint::performance_mode.name(),
                           "CUMULATIVE_THROUGHPUT starts on all devices together");
  }
  const auto has_count = [](const Member& member) { return member.count > 0; };
  if (settings.given(intel_auto::schedule_policy) == intel_auto::SchedulePolicy::ROUND_ROBIN)
    settings.warn("SCHEDULE_POLICY has no effect without CUMULATIVE_THROUGHPUT.");
  if (std::ranges::any_of(shortlist.members, has_count))
    settings.warn("The numbers in the list have no effect without CUMULATIVE_THROUGHPUT.");
}

class AutoDevice final : public VirtualDevice {
 public:
  AutoDevice(DeviceRegistry& registry, std::shared_ptr<Claims> claims)
      : VirtualDevice(registry), claims_(std::move(claims)) {}

  void describe(Settings& settings) const override {
    VirtualDevice::describe(settings);
    default_to_throughput_if_multi(settings);
  }

  /// The model goes to a member whole, so the answer is one member's.
  NodeDevices query(const TracedModel& model, const Config& config) const override {
    const Shortlist shortlist = make_shortlist(model, config);
    return (shortlist.members.empty() ? members(config) : shortlist.members).front().query(model);
  }

  std::unique_ptr<Executable> compile(const SharedModel& model, const Config& config) override {
    Shortlist shortlist = make_shortlist(*model, config);
    report_idle_settings(shortlist);
    return uses_all_members(shortlist.settings)
               ? compile_as_ensemble(model, std::move(shortlist))
               : compile_in_succession(model, std::move(shortlist));
  }

 private:
  Shortlist make_shortlist(const TracedModel& model, Config config) const {
    Settings settings = config.settings();
    default_to_throughput_if_multi(settings);
    if (is_multi(settings))
      config.suggest(hint::performance_mode(PerformanceMode::THROUGHPUT), "MULTI");
    config.translate(hint::performance_mode(PerformanceMode::CUMULATIVE_THROUGHPUT),
                     PerformanceMode::THROUGHPUT);

    const bool is_users_list = names_a_device(list_of(config));
    std::vector<Member> found =
        is_users_list ? members(config) : look_around(model, config, settings);
    Shortlist shortlist{std::move(found), std::move(settings), claims_};
    shortlist.drop_those_that_refuse(model, is_users_list);
    if (!is_users_list && shortlist.members.size() > 1) shortlist.rank(model.cost());
    shortlist.yield_to_higher_priorities(/*drops=*/uses_all_members(shortlist.settings));
    if (shortlist.settings.get(device::priorities).empty()) {
      shortlist.settings.settle(device::priorities.name(), join(shortlist.names(), ","), "AUTO");
    }
    return shortlist;
  }

  /// Looking for an accelerator loads its driver, which is slow and does not survive a fork.
  std::vector<Member> look_around(const TracedModel& model, const Config& config,
                                  Settings& settings) const {
    const bool needs_another = uses_all_members(settings) ||
                               std::ranges::count(kinds_under(config), "CPU") == 0 ||
                               claims_->is_outranked("CPU", settings.get(hint::model_priority));
    return members(config, [&](const std::string& kind) {
      if (kind == "CPU") return true;
      const std::string reason =
          !registry_.may_have(kind) ? "the system shows none"
          : needs_another           ? ""
                          : reason_to_stay_on(registry_.open("CPU", config), model, settings);
      if (!reason.empty()) {
        settings.remark(fmt::format("No {} is looked for: {}.", kind, reason));
        return false;
      }
      try {
        return !registry_.names_of(kind).empty();
      } catch (const Error& error) {
        settings.remark(fmt::format("No {} is available: {}.", kind, error.what()));
        return false;
      }
    });
  }

  std::shared_ptr<Claims> claims_;
};

}  // namespace

void add_auto_and_multi(DeviceRegistry& registry) {
  const auto make = [claims = std::make_shared<Claims>()](DeviceRegistry& owner) {
    return std::make_unique<AutoDevice>(owner, claims);
  };
  registry.add_one("AUTO", make);
  registry.add_one("MULTI", make);
}

}  // namespace ferrule
