#include <latch>
#include <thread>

#include "base/system/thread_pool.hpp"
#include "errors.hpp"
#include "virtual_devices.hpp"

namespace ferrule::testing {
namespace {

/// Works until it is interrupted.
void toil() {
  while (true) {
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

TEST(Interruption, StopsTheTasksOfEveryThreadAndLeavesThePoolUsable) {
  ThreadPool pool(ThreadPool::Seats(3));
  std::latch all_busy(3);
  std::atomic<int> begun = 0;
  const auto task = [&](int64_t /*task*/, int thread) {
    ++begun;
    all_busy.arrive_and_wait();
    if (thread != 0) toil();
  };
  {
    const Interruption at_once([] { return true; });
    EXPECT_THROW(Team(pool).for_each(3, task), Interrupted);
  }
  Team(pool).for_each(100, [&](int64_t /*task*/, int /*thread*/) { ++begun; });
  EXPECT_EQ(begun, 103);
}

TEST(Interruption, ATaskThatThrowsStopsTheOthers) {
  ThreadPool pool(ThreadPool::Seats(2));
  std::atomic<int> begun = 0;
  const auto task = [&](int64_t /*task*/, int thread) {
    ++begun;
    if (thread == 0) {
      eventually([&] { return begun == 2; });
      fail("the first error");
    }
    toil();
  };
  EXPECT_ERROR(Team(pool).for_each(100, task), "the first error");
  EXPECT_EQ(begun, 2);
}

TEST(Interruption, EndsTheWaitForAPoolThatAnotherHolds) {
  ThreadPool pool(ThreadPool::Seats(2));
  const auto nothing = [](int64_t /*task*/, int /*thread*/) {};
  Team holder(pool);
  holder.for_each(2, nothing);
  std::jthread([&] {
    const std::atomic<bool> is_cancelled = true;
    const StopScope cancellable(is_cancelled);
    EXPECT_THROW(Team(pool).for_each(2, nothing), Interrupted);
  }).join();
}

using Stopping = OnTestDevices;

TEST_F(Stopping, ACompilationFallsBackOnNothing) {
  const std::shared_ptr<Model> model = fixed_swapper();
  const Interruption at_once([] { return true; });
  eventually(is_interrupted);
  for (const char* device : {"CPU", "AUTO:GPU.0,GPU.1", "AUTO:GPU.0,CPU", "MULTI:GPU.0,GPU.1",
                             "HETERO:GPU.0,CPU", "BATCH:GPU.0(2)"}) {
    EXPECT_THROW(core_.compile_model(model, device), Interrupted) << device;
  }
  EXPECT_THROW(swapper().build(), Interrupted);
}

TEST_F(Stopping, ABatchEndsOnceAllItsRequestsAreCancelled) {
  const CompiledModel compiled = compile_on("BATCH:GPU.0(2)", {auto_batch_timeout(10'000'000)});
  gpu_.on_call = toil;
  std::vector requests{compiled.create_infer_request(), compiled.create_infer_request()};
  for (InferRequest& request : requests) {
    request.set_input_tensor(rows({1, 2}));
    request.start_async();
  }
  ASSERT_TRUE(eventually([&] { return gpu_.calls == 1; }));
  requests[0].cancel();
  EXPECT_FALSE(requests[1].wait_for(std::chrono::milliseconds(250)));
  requests[1].cancel();
  for (InferRequest& request : requests) EXPECT_THROW(request.wait(), Cancelled);
}

TEST_F(Stopping, TheCallerCanTellAFailedDeviceFromABadInput) {
  InferRequest request = core_.compile_model(swapper().build(), "GPU.0").create_infer_request();
  request.set_input_tensor(rows({1, 2}));
  gpu_.fails_from_call = 0;
  EXPECT_THROW(request.infer(), DeviceFailure);
  request.start_async();
  EXPECT_THROW(request.wait(), DeviceFailure);
}

}  // namespace
}  // namespace ferrule::testing
