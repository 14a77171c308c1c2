// What AUTO adds to a call, and how close MULTI comes to the sum of its devices.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/error.hpp"
#include "small_models.hpp"
#include "test_device.hpp"

namespace ferrule::testing {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

double nanoseconds_per_call(InferRequest& request, bool is_asynchronous) {
  constexpr int calls = 2'000;
  const Clock::time_point start = Clock::now();
  for (int call = 0; call < calls; ++call) {
    if (is_asynchronous) {
      request.start_async();
      request.wait();
    } else {
      request.infer();
    }
  }
  return Seconds(Clock::now() - start).count() * 1e9 / calls;
}

// On the real CPU. With a GPU in reserve, AUTO has to watch every call.
void measure_auto() {
  constexpr int rounds = 15;
  const Core core;
  add_test_device(core, "GPU");
  fmt::print("{:<14}{:>12}{:>16}   (median ns a call)\n", "device", "infer", "start and wait");
  for (const char* device : {"CPU", "AUTO", "AUTO:CPU,GPU"}) {
    InferRequest request = core.compile_model(swapper().build(), device).create_infer_request();
    request.set_input_tensor(rows({1, 2}));
    const auto median = [&](bool is_asynchronous) {
      std::vector<double> times(rounds);
      std::ranges::generate(times, [&] { return nanoseconds_per_call(request, is_asynchronous); });
      std::ranges::sort(times);
      return times[rounds / 2];
    };
    const double synchronous = median(false);
    fmt::print("{:<14}{:>12.0f}{:>16.0f}\n", device, synchronous, median(true));
  }
}

// With as many requests as the compiled model asks for, in the steady state.
double calls_per_second(const CompiledModel& compiled) {
  std::atomic<int64_t> done = 0;
  AsyncInferQueue queue(compiled);
  queue.set_callback([&](InferRequest& /*request*/, const std::any& /*data*/) { ++done; });
  const Tensor input = rows({1, 2});
  const auto keep_full_for = [&](Seconds duration) {
    const int64_t before = done;
    const Clock::time_point start = Clock::now();
    while (Clock::now() - start < duration) queue.start_async({input});
    return static_cast<double>(done - before) / Seconds(Clock::now() - start).count();
  };
  keep_full_for(Seconds(0.05));
  return keep_full_for(Seconds(0.5));
}

struct Speed {
  int milliseconds;
  int streams;
};

void measure_multi(const std::vector<Speed>& speeds) {
  const Core core;
  const auto devices = add_test_devices(core, "GPU", speeds.size());
  std::vector<std::string> labels;
  double sum = 0;
  for (size_t index = 0; index < speeds.size(); ++index) {
    const auto [milliseconds, streams] = speeds[index];
    devices[index]->call_time = std::chrono::milliseconds(milliseconds);
    devices[index]->streams = streams;
    devices[index]->forecast = {milliseconds * 1e-3, milliseconds * 1e-3 / streams};
    labels.push_back(fmt::format("{} x {} ms", streams, milliseconds));
    sum += 1e3 * streams / milliseconds;
  }
  const CompiledModel compiled = core.compile_model(swapper().build(), "MULTI:GPU");
  const double rate = calls_per_second(compiled);
  fmt::print("{:<34}{:>9}{:>8.0f}{:>8.0f}{:>7.1f}%\n", join(labels),
             compiled.get_property(optimal_number_of_infer_requests), sum, rate, 100 * rate / sum);
}

}  // namespace
}  // namespace ferrule::testing

int main() try {
  using namespace ferrule::testing;
  measure_auto();
  fmt::print("\n{:<34}{:>9}{:>8}{:>8}{:>8}   (calls a second)\n", "streams and time of each device",
             "requests", "sum", "MULTI", "share");
  measure_multi({{5, 1}, {5, 1}});
  measure_multi({{15, 1}, {5, 1}});
  measure_multi({{4, 2}, {8, 4}, {30, 4}});
  measure_multi({{4, 2}, {400, 1}});
} catch (const ferrule::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
