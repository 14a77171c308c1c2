#include "devices/auto/succession.hpp"

#include <algorithm>
#include <condition_variable>
#include <thread>
#include <tuple>

#include "base/checkpoints.hpp"
#include "base/system/threading.hpp"
#include "devices/auto/fallback_runner.hpp"
#include "devices/auto/rehearsal.hpp"

namespace ferrule {
namespace {

// What a GPU asks for under THROUGHPUT, as a rule. An application sizes its queue before it knows.
constexpr int64_t kUsualAcceleratorRequests = 4;

class Succession final : public Executable {
 public:
  Succession(SharedModel model, Shortlist shortlist)
      : model_(std::move(model)), shortlist_(std::move(shortlist)) {
    std::unique_lock lock(mutex_);
    if (let_cpu_stand_in()) return;
    move_on(lock);
    if (!current_) shortlist_.fail_for_want_of_a_device();
  }

  ~Succession() override {
    is_closing_ = true;
    if (compiler_ && is_in_child()) std::ignore = compiler_.release();  // it has no thread here
    compiler_.reset();
    for (const auto& deployment : deployments_) deployment->close();
  }

  std::unique_ptr<Runner> create_runner() override;

  Settings settings() const override {
    const std::lock_guard lock(mutex_);
    Settings settings = shortlist_.settings;
    settings.add_member(current_->executable().settings());
    int64_t requests = settings.members().front().get(optimal_number_of_infer_requests);
    if (is_standing_in_) {
      settings.settle(execution_devices.name(), std::vector{"(" + current_->name() + ")"},
                      intel_auto::enable_startup_fallback.name());
      const int64_t cap = settings.get(hint::num_requests);
      if (settings.get(hint::performance_mode) != hint::PerformanceMode::LATENCY)
        requests =
            std::max(requests, std::min(cap > 0 ? cap : INT64_MAX, kUsualAcceleratorRequests));
    }
    settings.settle(optimal_number_of_infer_requests.name(), requests,
                    is_standing_in_ ? "estimated" : current_->name());
    return settings;
  }

  void set_property(const PropertyEntry& entry) override {
    const std::lock_guard lock(mutex_);
    changes_.insert_or_assign(entry.first, entry.second);
    current_->executable().set_property(entry);
  }

  Deployment::Loan lend() {
    const std::lock_guard lock(mutex_);
    return Deployment::Loan(*current_);
  }

  /// Of the calls that find a member failing, the first compiles for the next and the others wait.
  bool replace(Deployment& failed, const DeviceFailure& failure) {
    std::unique_lock lock(mutex_);
    if (!falls_back_ || (is_standing_in_ && is_in_child())) return false;
    has_moved_on_.wait(lock, [&] { return !is_moving_on_; });
    if (current_ == &failed && !shortlist_.members.empty()) {
      const std::string sentence = fmt::format("{} has failed: {}.", failed.name(), failure.what());
      shortlist_.settings.warn(sentence);
      news_.emplace_back(log::Level::WARNING, sentence);
      const StopScope for_all_calls(kUnstoppable);
      move_on(lock);
    }
    return current_ != &failed;
  }

 private:
  class Run;

  bool is_in_child() const { return forks_ != forks_so_far(); }

  bool let_cpu_stand_in() {
    std::vector<Member>& members = shortlist_.members;
    const auto cpu = std::ranges::find(members, "CPU", &Member::name);
    if (!shortlist_.settings.get(intel_auto::enable_startup_fallback) || cpu == members.end() ||
        cpu == members.begin())
      return false;
    try {
      adopt(*cpu, cpu->compile(model_));
    } catch (const Error& error) {
      shortlist_.pass_over(cpu->name(), error.what());
      members.erase(cpu);
      return false;
    }
    is_standing_in_ = is_moving_on_ = true;
    claim_ = shortlist_.claim(members.front().name());
    shortlist_.settings.remark(
        fmt::format("The CPU stands in while the model compiles for {}.", members.front().name()));
    compiler_ = std::make_unique<std::jthread>([this] {
      adopt_this_thread("ferrule-compile", {});
      const StopScope until_closed(is_closing_);
      std::unique_lock lock(mutex_);
      move_on(lock);
    });
    return true;
  }

  void adopt(const Member& member, std::unique_ptr<Executable> executable) {
    for (const auto& change : changes_) executable->set_property(change);
    deployments_.push_back(std::make_shared<Deployment>(member.name(), std::move(executable)));
    current_ = deployments_.back().get();
  }

  /// Goes down the list until a member compiles the model. If none does, the current one stays.
  void move_on(std::unique_lock<std::mutex>& lock) {
    Deployment* const previous = current_;
    std::vector<Member>& members = shortlist_.members;
    is_moving_on_ = true;
    while (!members.empty() && !is_closing_) {
      const Member next = std::move(members.front());
      members.erase(members.begin());
      if (!try_member(next, lock)) continue;
      claim_ = shortlist_.claim(next.name());
      // Only its own runners grow caches in place. That is worth more than a reserve for the CPU.
      if (next.name() == "CPU" && !current_->executable().create_runner()->caches().empty())
        members.clear();
      const std::string sentence = describe_choice(next.name(), previous);
      shortlist_.settings.remark(sentence);
      news_.emplace_back(log::Level::INFO, sentence);
      break;
    }
    if (!falls_back_) members.clear();
    if (members.empty()) model_.reset();
    is_moving_on_ = is_standing_in_ = false;
    has_moved_on_.notify_all();
    if (previous == nullptr) return news_.clear();  // all of it is logged with the explanation
    announce(*previous, lock);
  }

  bool try_member(const Member& member, std::unique_lock<std::mutex>& lock) {
    if (is_standing_in_ && member.name() == current_->name()) return true;
    const bool is_only_hope =
        current_ == nullptr && shortlist_.members.empty() && shortlist_.obstacles.empty();
    const bool has_time = is_standing_in_;
    std::unique_ptr<Executable> executable;
    lock.unlock();
    try {
      executable = member.compile(model_);
      if (has_time) rehearse(*executable, *model_, is_closing_);
    } catch (const Interrupted&) {
      if (!is_closing_) throw;
      lock.lock();
      return false;
    } catch (const std::exception& error) {
      if (is_only_hope) throw;
      lock.lock();
      news_.emplace_back(log::Level::WARNING, shortlist_.pass_over(member.name(), error.what()));
      return false;
    }
    lock.lock();
    adopt(member, std::move(executable));
    return true;
  }

  std::string describe_choice(const std::string& name, const Deployment* previous) const {
    const std::vector<std::string> reserves = shortlist_.names();
    const std::string choice = previous == nullptr ? name + " is chosen"
                               : previous == current_
                                   ? name + " keeps the model"
                                   : name + " takes over from " + previous->name();
    if (reserves.empty()) return choice + ".";
    return falls_back_ ? fmt::format("{}, with {} in reserve.", choice, join(reserves))
                       : fmt::format("{}, ahead of {}.", choice, join(reserves));
  }

  /// Logs what has happened, and lets the previous member go, without holding up calls.
  void announce(Deployment& previous, std::unique_lock<std::mutex>& lock) {
    const auto news = std::exchange(news_, {});
    const Settings own = shortlist_.settings;
    const bool has_changed = current_ != &previous;
    const Settings members = current_->executable().settings();
    lock.unlock();
    for (const auto& [level, sentence] : news) own.log(level, sentence);
    if (has_changed) {
      members.log();
      previous.retire();
    }
    lock.lock();
  }

  mutable std::mutex mutex_;
  SharedModel model_;
  Shortlist shortlist_;  // of the members that have not been tried
  const bool falls_back_ = shortlist_.settings.get(intel_auto::enable_runtime_fallback);
  const int forks_ = forks_so_far();

  std::vector<std::shared_ptr<Deployment>> deployments_;
  Deployment* current_ = nullptr;
  std::shared_ptr<const Claims::Claim> claim_;
  AnyMap changes_;                                        // from `set_property`
  std::vector<std::pair<log::Level, std::string>> news_;  // still to be logged

  bool is_standing_in_ = false;
  bool is_moving_on_ = false;
  std::condition_variable has_moved_on_;
  std::atomic<bool> is_closing_ = false;
  std::unique_ptr<std::jthread> compiler_;
};

class Succession::Run final : public FallbackRunner {
 public:
  explicit Run(Succession& succession) : succession_(succession) {}

 private:
  Deployment::Loan choose() override { return succession_.lend(); }
  bool give_up(Deployment& failed, const DeviceFailure& failure) override {
    return succession_.replace(failed, failure);
  }

  Succession& succession_;
};

std::unique_ptr<Runner> Succession::create_runner() {
  const std::lock_guard lock(mutex_);
  // If nothing can follow the current member, AUTO steps aside.
  if (shortlist_.members.empty() && !is_moving_on_) return current_->executable().create_runner();
  return std::make_unique<Run>(*this);
}

}  // namespace

std::unique_ptr<Executable> compile_in_succession(SharedModel model, Shortlist shortlist) {
  return std::make_unique<Succession>(std::move(model), std::move(shortlist));
}

}  // namespace ferrule
