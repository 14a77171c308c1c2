#include <map>

#include "base/error.hpp"
#include "devices/auto/balancer.hpp"
#include "errors.hpp"
#include "virtual_devices.hpp"

namespace ferrule::testing {
namespace {

using intel_auto::SchedulePolicy;
using ::testing::HasSubstr;

/// A balancer's lanes in simulated time, so that nothing here depends on the machine.
class Simulation {
 public:
  struct Speed {
    double seconds;
    int64_t width = 1;
    double forecast = seconds;
  };

  explicit Simulation(std::vector<Speed> speeds)
      : speeds(std::move(speeds)), balancer(lanes(), {}) {}

  /// Keeps `depth` calls under way until `count` are done, and returns the time that they took.
  double run(int64_t count, int64_t depth) {
    const double start = now_;
    latencies.clear();
    for (int64_t sent = 0; std::ssize(latencies) < count;) {
      for (; sent < count && sent - std::ssize(latencies) < depth; ++sent) {
        waiting_.push_back(now_);
        hand_out();
      }
      const auto [end, call] = *running_.begin();
      running_.erase(running_.begin());
      now_ = end;
      latencies.push_back(end - call.sent);
      balancer.end(call.turn, end - call.started);
      hand_out();
    }
    std::ranges::sort(latencies);
    return now_ - start;
  }

  double percentile_99() const { return latencies[latencies.size() * 99 / 100]; }

  std::vector<Speed> speeds;
  Balancer balancer;
  std::vector<double> latencies;

 private:
  struct Running {
    Balancer::Turn turn;
    double sent, started;
  };

  std::vector<Balancer::Lane> lanes() const {
    std::vector<Balancer::Lane> lanes;
    lanes.reserve(speeds.size());
    for (const Speed& speed : speeds) lanes.push_back({speed.width, speed.width, speed.forecast});
    return lanes;
  }

  void hand_out() {
    while (const auto admitted = balancer.admit_one_of(waiting_.size())) {
      const auto& [place, turn] = *admitted;
      running_.emplace(now_ + speeds[turn.lane].seconds, Running{turn, waiting_[place], now_});
      waiting_.erase(waiting_.begin() + static_cast<ptrdiff_t>(place));
    }
  }

  double now_ = 0;
  std::vector<double> waiting_;
  std::multimap<double, Running> running_;
};

const std::vector<std::vector<Simulation::Speed>> kMixes = {
    {{1}, {1}},  {{3}, {1}},  {{1}, {2}, {7}},      {{1, 4}, {9, 2}}, {{20, 8}, {1, 2}},
    {{1}, {17}}, {{40}, {1}}, {{1, 16}, {1.1, 16}}, {{1, 2}, {30, 4}}};

TEST(Balancer, ReachesTheSumOfItsLanesWithTheCallsThatItAsksFor) {
  for (const auto& mix : kMixes) {
    Simulation simulation(mix);
    double sum = 0;
    for (const auto& speed : mix) sum += static_cast<double>(speed.width) / speed.seconds;
    const double seconds = simulation.run(3'000, simulation.balancer.calls_to_fill());
    EXPECT_GT(3'000 / seconds, 0.95 * sum) << "mix " << &mix - kMixes.data();
  }
}

TEST(Balancer, ASlowLaneDragsNeitherTheTotalNorTheTail) {
  for (const auto& mix : kMixes) {
    for (const int64_t depth : {1, 2, 5, 40}) {
      SCOPED_TRACE(fmt::format("mix {}, depth {}", &mix - kMixes.data(), depth));
      Simulation all(mix), fastest({std::ranges::min(mix, {}, &Simulation::Speed::seconds)});
      all.run(4'000, depth);  // past the first trials, after which each slow lane's take under 1%
      EXPECT_LT(all.run(8'000, depth), (1 + 0.01 * (mix.size() - 1)) * fastest.run(8'000, depth));
      EXPECT_LE(all.percentile_99(), 1.25 * fastest.percentile_99());
      // In short bursts the last call decides.
      double together = 0, alone = 0;
      for (int burst = 0; burst < 1'000 / depth; ++burst) {
        together += all.run(depth, depth);
        alone += fastest.run(depth, depth);
      }
      EXPECT_LT(together, 1.15 * alone);
    }
  }
}

TEST(Balancer, CorrectsAWrongForecastAndFollowsAChange) {
  Simulation simulation({{.seconds = 50, .forecast = 0.1}, {.seconds = 1, .forecast = 5}});
  EXPECT_LT(simulation.run(1'000, 1'000), 1'000);
  simulation.speeds[0].seconds = 0.1;
  simulation.run(7'000, 1);
  EXPECT_LT(simulation.run(1'000, 1), 110);
}

class Multi : public OnTestDevices {};

TEST_F(Multi, RunsOnAllDevicesAtOnceUpToTheirNumbers) {
  std::atomic<bool> is_open = false;
  cpu_->on_call = gpu_.on_call = [&] { eventually([&] { return is_open.load(); }); };
  cpu_->streams = gpu_.streams = 4;
  cpu_->forecast.interval = 2e-3;
  gpu_.forecast.interval = 3e-3;
  const CompiledModel compiled = compile_on("MULTI:CPU(3),GPU.0(2)");
  EXPECT_EQ(compiled.get_property(optimal_number_of_infer_requests), 5);
  EXPECT_EQ(compiled.get_property(execution_devices), (DeviceNames{"CPU", "GPU.0"}));
  AsyncInferQueue queue(compiled, 20);
  for (int call = 0; call < 20; ++call) queue.start_async({rows({1, 2})});
  EXPECT_TRUE(eventually([&] { return cpu_->calls == 3 && gpu_.calls == 2; }));
  is_open = true;
  queue.wait_all();
  EXPECT_EQ(cpu_->calls + gpu_.calls, 20);
  EXPECT_THAT(compiled.explain(), HasSubstr(fmt::format("CPU takes up to 3 at once and has run {},",
                                                        cpu_->calls.load())));
}

TEST_F(Multi, ThePolicyDecidesAmongIdleDevices) {
  const auto call_twice = [&](SchedulePolicy policy) {
    const CompiledModel compiled = compile_on(
        "AUTO:GPU.1,CPU",
        {intel_auto::schedule_policy(policy), {"PERFORMANCE_HINT", "CUMULATIVE_THROUGHPUT"}});
    for (int call = 0; call < 2; ++call) expect_to_swap(compiled.create_infer_request());
    return std::pair(other_gpu_.calls.exchange(0), cpu_->calls.exchange(0));
  };
  EXPECT_EQ(call_twice(SchedulePolicy::DEVICE_PRIORITY), (std::pair<int64_t, int64_t>(2, 0)));
  EXPECT_EQ(call_twice(SchedulePolicy::ROUND_ROBIN), (std::pair<int64_t, int64_t>(1, 1)));
  other_gpu_.forecast = {10, 10};
  EXPECT_EQ(call_twice(SchedulePolicy::DEVICE_PRIORITY), (std::pair<int64_t, int64_t>(0, 2)));
}

TEST_F(Multi, LeavesOutADeviceThatCannotRunOrCompileTheModel) {
  gpu_.lacks = {"Relu"};
  other_gpu_.fails_to_compile = true;
  const CompiledModel compiled = compile_on("MULTI:GPU,CPU", {log::level(log::Level::WARNING)});
  EXPECT_EQ(compiled.get_property(execution_devices), DeviceNames{"CPU"});
  EXPECT_THAT(logged(), HasSubstr("LOG_WARNING GPU.1 is passed over"));
  expect_to_swap(compiled.create_infer_request());
  EXPECT_ERROR(compile_on("MULTI:GPU"), "MULTI:GPU has no device for the model");
}

TEST_F(Multi, TenThousandRequestsSurviveTwoFailures) {
  gpu_.streams = 2;
  const CompiledModel compiled =
      compile_on("MULTI:GPU,CPU", {intel_auto::schedule_policy(SchedulePolicy::ROUND_ROBIN)});
  expect_all_answered(compiled, 10'000, [&](int number) {
    if (number == 2'000) gpu_.fails_from_call = 0;
    if (number == 5'000) other_gpu_.fails_from_call = 0;
  });
  // On a busy machine, a GPU's thread may not have had a turn since.
  for (int call = 0; call < 3; ++call) expect_to_swap(compiled.create_infer_request());
  EXPECT_EQ(compiled.get_property(execution_devices), DeviceNames{"CPU"});
  EXPECT_TRUE(eventually([&] { return gpu_.live_programs + other_gpu_.live_programs == 0; }));
}

TEST_F(Multi, NoRequestIsStrandedBehindASlowDevice) {
  gpu_.call_time = std::chrono::milliseconds(2);
  other_gpu_.call_time = std::chrono::microseconds(100);
  expect_all_answered(compile_on("MULTI:GPU,CPU"), 3'000, [](int /*number*/) {});
}

TEST_F(Multi, ACallbackMayCallTheModelWhileOthersWait) {
  const CompiledModel compiled = compile_on("MULTI:GPU");
  AsyncInferQueue queue(compiled, 8);
  queue.set_callback([&](InferRequest& /*request*/, const std::any& /*data*/) {
    expect_to_swap(compiled.create_infer_request());
  });
  for (int call = 0; call < 100; ++call) queue.start_async({rows({1, 2})});
  queue.wait_all();
  EXPECT_EQ(gpu_.calls + other_gpu_.calls, 200);
}

}  // namespace
}  // namespace ferrule::testing
