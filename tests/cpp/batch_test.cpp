#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "errors.hpp"
#include "small_models.hpp"
#include "test_device.hpp"

namespace ferrule::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kForEver = 3'600'000;

class Batch : public ::testing::Test {
 protected:
  CompiledModel compile(int64_t size, int64_t timeout, const ModelBuilder& builder = swapper()) {
    return core_.compile_model(builder.build(), fmt::format("BATCH:GPU({})", size),
                               {auto_batch_timeout(timeout)});
  }

  static InferRequest start(const CompiledModel& compiled, const Tensor& input) {
    InferRequest request = compiled.create_infer_request();
    request.set_input_tensor(input);
    request.start_async();
    return request;
  }

  static Floats await(InferRequest request) {
    request.wait();
    return result_of(request);
  }

  Core core_;
  std::shared_ptr<TestDevice> gpu_ = add_test_device(core_, "GPU");
};

TEST_F(Batch, RunsRequestsOfLikeShapesAsOne) {
  const CompiledModel compiled = compile(2, kForEver);
  const std::vector requests{start(compiled, rows({1, 2})), start(compiled, rows({3, 4, 5, 6})),
                             start(compiled, rows({7, 8, 9, 0}))};
  EXPECT_THAT(await(requests[1]), ElementsAre(4, 3, 6, 5));
  EXPECT_THAT(await(requests[2]), ElementsAre(8, 7, 0, 9));
  EXPECT_EQ(gpu_->calls, 1);
  EXPECT_THAT(await(start(compiled, rows({5, 6}))), ElementsAre(6, 5));
  EXPECT_THAT(await(requests[0]), ElementsAre(2, 1));
  EXPECT_EQ(gpu_->calls, 2);
}

TEST_F(Batch, RunsAPartialBatchAsOneWhenTheTimeIsUp) {
  CompiledModel compiled = compile(8, kForEver);
  std::vector requests{start(compiled, rows({1, 2})), start(compiled, rows({3, 4}))};
  EXPECT_FALSE(requests[0].wait_for(30ms));
  compiled.set_property(auto_batch_timeout(5));
  EXPECT_EQ(compiled.get_property(auto_batch_timeout), 5);
  EXPECT_THAT(await(requests[0]), ElementsAre(2, 1));
  EXPECT_THAT(await(requests[1]), ElementsAre(4, 3));
  EXPECT_EQ(gpu_->calls, 1);
}

TEST_F(Batch, GathersWhileTheDeviceIsBusy) {
  std::latch has_begun(1), may_end(1);
  gpu_->on_call = [&] {
    if (gpu_->calls == 1) has_begun.count_down();
    may_end.wait();
  };
  const CompiledModel compiled = compile(8, 0);
  std::vector requests{start(compiled, rows({1, 2}))};
  has_begun.wait();
  while (requests.size() < 5) requests.push_back(start(compiled, rows({1, 2})));
  may_end.count_down();
  for (const InferRequest& request : requests) EXPECT_THAT(await(request), ElementsAre(2, 1));
  EXPECT_EQ(gpu_->calls, 2);
}

TEST_F(Batch, FailsOnlyTheRequestWhoseInputIsBad) {
  ModelBuilder lookup = swapper();
  lookup.inputs = {{"x", element::i64, {1}}};
  lookup.nodes = {{"Gather", {"w", "x"}, {"y"}}};
  const CompiledModel compiled = compile(3, kForEver, lookup);
  std::vector<InferRequest> requests;
  for (const int64_t index : {0, 7, 1})
    requests.push_back(start(compiled, make_tensor<int64_t>({1}, {index})));
  EXPECT_THAT(await(requests[0]), ElementsAre(0, 1));
  EXPECT_ERROR(requests[1].wait(), "index 7 is out of range");
  EXPECT_THAT(await(requests[2]), ElementsAre(1, 0));
}

TEST_F(Batch, LetsAWaitingRequestBeCancelled) {
  const CompiledModel compiled = compile(8, kForEver);
  std::vector requests{start(compiled, rows({1, 2})), start(compiled, rows({3, 4}))};
  requests[0].cancel();
  EXPECT_ERROR(requests[0].wait(), "cancelled");
  EXPECT_THAT(await(requests[1]), ElementsAre(4, 3));
}

TEST_F(Batch, BatchesSynchronousCallers) {
  const CompiledModel compiled = compile(4, kForEver);
  {
    std::vector<std::jthread> callers;
    for (const float own : {1.0F, 2.0F, 3.0F, 4.0F}) {
      callers.emplace_back([&, own] {
        InferRequest request = compiled.create_infer_request();
        for (int round = 0; round < 50; ++round) {
          request.set_input_tensor(rows({own, static_cast<float>(round)}));
          request.infer();
          EXPECT_THAT(result_of(request), ElementsAre(round, own));
        }
      });
    }
  }
  EXPECT_EQ(gpu_->calls, 50);
}

TEST_F(Batch, AnswersEachOfManyMixedRequestsOnceAndRightly) {
  gpu_->streams = 2;
  const CompiledModel compiled = compile(4, 1);
  constexpr int rounds = 300, count = 11;
  std::latch done(count);
  std::vector<InferRequest> requests(count);
  std::vector<int> turns(count);
  const auto input = [&](int own) {
    return Floats(own % 2 == 0 ? 2 : 4, float(own * 1000 + turns[own]));
  };
  const auto launch = [&](int own) {
    requests[own].set_input_tensor(rows(input(own)));
    requests[own].start_async();
  };
  for (int own = 0; own < count; ++own) {
    requests[own] = compiled.create_infer_request();
    requests[own].set_callback([&, own](const std::exception_ptr& error) {
      EXPECT_FALSE(error);
      EXPECT_EQ(result_of(requests[own]), input(own));
      ++turns[own] < rounds ? launch(own) : done.count_down();
    });
    launch(own);
  }
  done.wait();
  for (InferRequest& request : requests) request.wait();
  EXPECT_LT(gpu_->calls, rounds * count);
}

TEST_F(Batch, TakesItsOwnSectionAndPassesOnTheDevices) {
  const AnyMap sections{{"BATCH", AnyMap{auto_batch_timeout(7)}},
                        {"CPU", AnyMap{num_streams(2)}},
                        {"GPU", AnyMap{num_streams(3)}}};
  for (const auto& [device, streams] : {std::pair{"CPU", 2}, {"GPU", 3}}) {
    const CompiledModel compiled = core_.compile_model(
        swapper().build(), fmt::format("BATCH:{}(4)", device), {{kLoadedConfig, sections}});
    EXPECT_EQ(compiled.get_property(auto_batch_timeout), 7);
    EXPECT_EQ(compiled.get_property(num_streams.name()).as<int>(), streams);
    EXPECT_EQ(compiled.get_property(optimal_number_of_infer_requests), 4 * streams);
  }
}

TEST_F(Batch, CanBeForbidden) {
  const CompiledModel compiled =
      core_.compile_model(swapper().build(), "BATCH:GPU(4)",
                          {hint::allow_auto_batching(false), auto_batch_timeout(kForEver)});
  EXPECT_THAT(compiled.explain(), HasSubstr("not batched: \"ALLOW_AUTO_BATCHING is NO\""));
  EXPECT_THAT(await(start(compiled, rows({1, 2}))), ElementsAre(2, 1));
}

TEST_F(Batch, NeedsASizeForADeviceThatAdvisesNone) {
  EXPECT_ERROR(core_.compile_model(swapper().build(), "BATCH:CPU"), "as in BATCH:CPU(8)");
}

}  // namespace
}  // namespace ferrule::testing
