#pragma once

#include <gmock/gmock.h>

#include <mutex>
#include <thread>

#include "small_models.hpp"
#include "test_device.hpp"

namespace ferrule::testing {

using DeviceNames = std::vector<std::string>;

/// Waits for what another thread is about to do.
inline bool eventually(const std::function<bool()>& has_happened) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!has_happened()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return true;
}

/// A Core whose CPU and two GPUs are test devices, and whose log is kept.
class OnTestDevices : public ::testing::Test {
 protected:
  /// `swapper` for one row.
  static std::shared_ptr<Model> fixed_swapper() {
    std::shared_ptr<Model> model = swapper().build();
    model->reshape({1, 2});
    return model;
  }

  CompiledModel compile_on(const std::string& device, const AnyMap& config = {}) {
    return core_.compile_model(fixed_swapper(), device, config);
  }

  static void expect_to_swap(InferRequest request) {
    request.set_input_tensor(rows({1, 2}));
    request.infer();
    EXPECT_EQ(result_of(request), (Floats{2, 1}));
  }

  /// Sends numbered requests, from a queue and from two threads that call synchronously, and
  /// expects each to be answered once and rightly. `before` is told each number.
  static void expect_all_answered(const CompiledModel& compiled, int count,
                                  const std::function<void(int)>& before) {
    std::vector<std::atomic<int>> answers(count);
    std::atomic<int> next = 0, wrong = 0;
    const auto input_for = [&](int number) {
      before(number);
      return rows({static_cast<float>(number), 1});
    };
    const auto check = [&](InferRequest& request, int number) {
      ++answers[number];
      if (result_of(request) != Floats{1, static_cast<float>(number)}) ++wrong;
    };
    const auto call = [&] {
      InferRequest request = compiled.create_infer_request();
      for (int number = next++; number < count; number = next++) {
        request.set_input_tensor(input_for(number));
        request.infer();
        check(request, number);
        std::this_thread::yield();
      }
    };
    {
      const std::jthread first(call), second(call);
      AsyncInferQueue queue(compiled, 8);
      queue.set_callback([&](InferRequest& request, const std::any& number) {
        check(request, std::any_cast<int>(number));
      });
      for (int number = next++; number < count; number = next++)
        queue.start_async({input_for(number)}, number);
      queue.wait_all();
    }
    EXPECT_EQ(wrong, 0);
    EXPECT_EQ(std::ranges::count_if(answers, [](const auto& times) { return times == 1; }), count);
  }

  /// A line for each, after its level.
  std::string logged() {
    const std::lock_guard lock(log_mutex_);
    return log_;
  }

  std::mutex log_mutex_;
  std::string log_;
  Core core_ = Core().with_log_sink([this](log::Level level, std::string_view line) {
    const std::lock_guard lock(log_mutex_);
    log_.append(Any(level).as<std::string>()).append(" ").append(line).append("\n");
  });
  const std::shared_ptr<TestDevice> cpu_ = add_test_device(core_, "CPU");
  const std::vector<std::shared_ptr<TestDevice>> gpus_ = add_test_devices(core_, "GPU", 2);
  TestDevice& gpu_ = *gpus_[0];
  TestDevice& other_gpu_ = *gpus_[1];
};

}  // namespace ferrule::testing
