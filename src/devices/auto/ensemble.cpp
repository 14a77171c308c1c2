#include "devices/auto/ensemble.hpp"

#include <algorithm>
#include <deque>
#include <future>

#include "base/checkpoints.hpp"
#include "base/scope_exit.hpp"
#include "base/system/threading.hpp"
#include "devices/auto/balancer.hpp"
#include "devices/auto/fallback_runner.hpp"
#include "devices/auto/rehearsal.hpp"

namespace ferrule {
namespace {

Balancer::Lane lane_for(const Member& member, const Settings& settings, const ModelCost& cost) {
  const int64_t optimal = settings.get(optimal_number_of_infer_requests);
  const int64_t capacity = member.count > 0 ? member.count : optimal;
  const int64_t width =
      std::min(capacity, is_virtual(member.name()) ? optimal : settings.get(num_streams));
  constexpr double least_seconds = 5e-6;  // what it takes to hand any call to another thread
  return {width, capacity,
          least_seconds + member.forecast(cost).interval * static_cast<double>(width)};
}

class Ensemble final : public Executable {
 public:
  Ensemble(std::vector<std::shared_ptr<Deployment>> deployments, std::vector<Balancer::Lane> lanes,
           const Shortlist& shortlist)
      : deployments_(std::move(deployments)),
        settings_(shortlist.settings),
        balancer_(std::move(lanes), settings_.get(intel_auto::schedule_policy)) {
    for (const auto& deployment : deployments_)
      claims_.push_back(shortlist.claim(deployment->name()));
    const int64_t wanted = balancer_.calls_to_fill(), cap = settings_.get(hint::num_requests);
    const bool is_capped = cap > 0 && cap < wanted;
    settings_.settle(optimal_number_of_infer_requests.name(), is_capped ? cap : wanted,
                     is_capped ? hint::num_requests.name() : "enough for every device");
  }

  ~Ensemble() override {
    for (const auto& deployment : deployments_) deployment->close();
  }

  std::unique_ptr<Runner> create_runner() override {
    if (deployments_.size() == 1) return deployments_.front()->executable().create_runner();
    return std::make_unique<Run>(*this);
  }

  Settings settings() const override {
    const std::lock_guard lock(mutex_);
    Settings settings = settings_;
    for (size_t index = 0; index < deployments_.size(); ++index) {
      const Balancer::Lane& lane = balancer_.lanes()[index];
      if (!lane.is_open) continue;
      settings.add_member(deployments_[index]->executable().settings());
      if (deployments_.size() == 1) break;
      settings.remark(fmt::format("{} takes up to {} at once and has run {}, at {}{} each.",
                                  deployments_[index]->name(), lane.capacity, lane.calls_done,
                                  lane.is_timed ? "" : "an estimated ",
                                  describe_duration(lane.call_seconds)));
    }
    return settings;
  }

  void set_property(const PropertyEntry& entry) override {
    const std::lock_guard lock(mutex_);
    for (size_t index = 0; index < deployments_.size(); ++index) {
      if (balancer_.lanes()[index].is_open) deployments_[index]->executable().set_property(entry);
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  class Run final : public FallbackRunner {
   public:
    explicit Run(Ensemble& ensemble) : ensemble_(ensemble) {}

    Deployment::Loan take(const Balancer::Turn& turn) {
      turn_ = turn;
      start_ = Clock::now();
      return Deployment::Loan(*ensemble_.deployments_[turn.lane]);
    }

   private:
    Deployment::Loan choose() override {
      const auto lock = ensemble_.lock_calls();
      return take(ensemble_.balancer_.admit());
    }

    void submit(bool is_rerun) override {
      auto lock = ensemble_.lock_calls();
      std::deque<Run*>& waiting = ensemble_.waiting_;
      waiting.insert(is_rerun ? waiting.begin() : waiting.end(), this);
      ensemble_.hand_out(std::move(lock));
    }

    bool give_up(Deployment& /*failed*/, const DeviceFailure& failure) override {
      return ensemble_.drop(turn_.lane, failure);
    }

    void note_end(bool has_succeeded) override {
      const std::chrono::duration<double> time = Clock::now() - start_;
      auto lock = ensemble_.lock_calls();
      ensemble_.balancer_.end(turn_, has_succeeded ? std::optional(time.count()) : std::nullopt);
      ensemble_.hand_out(std::move(lock));
    }

    Ensemble& ensemble_;
    Balancer::Turn turn_{};
    Clock::time_point start_;
  };

  std::unique_lock<std::mutex> lock_calls() {
    std::unique_lock lock(mutex_);
    if (std::exchange(forks_, forks_so_far()) != forks_so_far()) {  // they go on in the parent
      waiting_.clear();
      balancer_.forget_calls();
    }
    return lock;
  }

  /// Once the last of them has started, nothing may be left to keep this alive.
  void hand_out(std::unique_lock<std::mutex> lock) {
    std::vector<std::pair<Run*, Deployment::Loan>> starters;
    while (const auto admitted = balancer_.admit_one_of(waiting_.size())) {
      const auto place = waiting_.begin() + static_cast<ptrdiff_t>(admitted->first);
      starters.emplace_back(*place, (*place)->take(admitted->second));
      waiting_.erase(place);
    }
    lock.unlock();
    for (auto& [run, loan] : starters) run->start_on(std::move(loan));
  }

  /// False if it has to stay: the last member does, since its next call may go better.
  bool drop(size_t index, const DeviceFailure& failure) {
    std::unique_lock lock(mutex_);
    const std::vector<Balancer::Lane>& lanes = balancer_.lanes();
    if (!lanes[index].is_open) return true;
    if (!settings_.get(intel_auto::enable_runtime_fallback) ||
        std::ranges::count(lanes, true, &Balancer::Lane::is_open) == 1)
      return false;
    balancer_.close(index);
    claims_[index].reset();
    const std::string sentence = fmt::format("{} has failed, and is dropped: {}.",
                                             deployments_[index]->name(), failure.what());
    settings_.warn(sentence);
    const Settings settings = settings_;
    lock.unlock();
    settings.log(log::Level::WARNING, sentence);
    deployments_[index]->retire();
    return true;
  }

  const std::vector<std::shared_ptr<Deployment>> deployments_;  // by lane
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<const Claims::Claim>> claims_;
  Settings settings_;
  Balancer balancer_;
  /// Asynchronous calls are bound to a member as late as can be, so that none queue at a slow one.
  std::deque<Run*> waiting_;
  int forks_ = forks_so_far();
};

}  // namespace

std::unique_ptr<Executable> compile_as_ensemble(const SharedModel& model, Shortlist shortlist) {
  const ModelCost& cost = model->cost();
  std::atomic<bool> is_abandoned = false;
  std::vector<std::future<std::unique_ptr<Executable>>> results;
  // However this ends, the other threads stop before `results` waits for them.
  const ScopeExit abandon([&] { is_abandoned = true; });
  for (Member& member : shortlist.members) {
    if (member.count > 0) member.config.suggest(hint::num_requests(member.count), "device name");
    results.push_back(std::async(results.empty() ? std::launch::deferred : std::launch::async, [&] {
      const StopScope until_abandoned(is_abandoned);
      std::unique_ptr<Executable> executable = member.compile(model);
      if (member.name() != "CPU") rehearse(*executable, *model, is_abandoned);
      return executable;
    }));
  }
  std::vector<std::shared_ptr<Deployment>> deployments;
  std::vector<Balancer::Lane> lanes;
  for (size_t index = 0; index < results.size(); ++index) {
    const Member& member = shortlist.members[index];
    while (results[index].wait_for(kLookInterval) == std::future_status::timeout)
      throw_if_interrupted();
    try {
      std::unique_ptr<Executable> executable = results[index].get();
      lanes.push_back(lane_for(member, executable->settings(), cost));
      deployments.push_back(std::make_shared<Deployment>(member.name(), std::move(executable)));
    } catch (const Error& error) {
      shortlist.pass_over(member.name(), error.what());
    }
  }
  if (deployments.empty()) shortlist.fail_for_want_of_a_device();
  return std::make_unique<Ensemble>(std::move(deployments), std::move(lanes), shortlist);
}

}  // namespace ferrule
