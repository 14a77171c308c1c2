#include <future>
#include <latch>
#include <thread>

#include "errors.hpp"
#include "small_models.hpp"

namespace ferrule::testing {
namespace {

using namespace std::chrono_literals;

InferRequest ready_request(const CompiledModel& compiled) {
  InferRequest request = compiled.create_infer_request();
  request.set_input_tensor(rows({1, 2}));
  return request;
}

/// Holds a request's inferences, and so their stream, until it is opened.
class Gate {
 public:
  explicit Gate(InferRequest& request) {
    request.set_output_allocator([this](size_t, element::Type type, const Shape& shape) {
      reached_.count_down();
      opened_.wait();
      return Tensor(type, shape);
    });
  }
  void wait_until_reached() { reached_.wait(); }
  void open() { opened_.count_down(); }

 private:
  std::latch reached_{1};
  std::latch opened_{1};
};

// y = table[x], which fails on an index out of range.
ModelBuilder looker_up() {
  ModelBuilder builder;
  builder.inputs = {{"x", element::i64, {1}}};
  builder.outputs = {{"y", element::f32, {1}}};
  builder.weights = {{"table", make_tensor<float>({2}, {10, 20})}};
  builder.nodes = {{"Gather", {"table", "x"}, {"y"}, {}, "look_up"}};
  return builder;
}

Tensor index(int64_t value) { return make_tensor<int64_t>({1}, {value}); }

TEST(AsyncRequest, IsBusyUntilItEnds) {
  InferRequest request = ready_request(compile(swapper()));
  Gate gate(request);
  request.start_async();
  EXPECT_FALSE(request.wait_for(1ms));
  EXPECT_ERROR(request.start_async(), "busy");
  EXPECT_ERROR(request.get_output_tensor(), "busy");
  gate.open();
  request.wait();
  EXPECT_EQ(result_of(request), (Floats{2, 1}));
}

TEST(AsyncRequest, WaitsForItsStreamAndCanBeCancelledMeanwhile) {
  const CompiledModel compiled = compile(swapper(), {num_streams(1)});
  InferRequest first = ready_request(compiled), second = ready_request(compiled);
  Gate gate(first);
  first.start_async();
  second.start_async();
  EXPECT_FALSE(second.wait_for(20ms));
  second.cancel();
  gate.open();
  EXPECT_ERROR(second.wait(), "cancelled");
  second.infer();
  EXPECT_EQ(result_of(second), (Floats{2, 1}));
}

TEST(AsyncRequest, OvertakesOnASecondStream) {
  const CompiledModel compiled = compile(swapper(), {num_streams(2)});
  if (compiled.get_property(num_streams) < 2) GTEST_SKIP() << "this machine has one CPU";
  InferRequest first = ready_request(compiled), second = ready_request(compiled);
  Gate gate(first);
  first.start_async();
  gate.wait_until_reached();
  second.start_async();
  EXPECT_TRUE(second.wait_for(30s));
  second.infer();
  gate.open();
  first.wait();
}

TEST(AsyncRequest, GivesItsErrorToTheCallbackAndToWait) {
  InferRequest request = compile(looker_up()).create_infer_request();
  EXPECT_ERROR(request.start_async(), "input 'x' is missing");
  std::exception_ptr seen;
  request.set_callback([&](const std::exception_ptr& error) { seen = error; });
  request.set_input_tensor(index(5));
  request.start_async();
  EXPECT_ERROR(request.wait(), "node 'look_up'");
  EXPECT_ERROR(std::rethrow_exception(seen), "node 'look_up'");

  request.set_callback([](const std::exception_ptr&) { throw std::logic_error("mine"); });
  request.set_input_tensor(index(1));
  request.start_async();
  EXPECT_THROW(request.wait(), std::logic_error);
  EXPECT_EQ(result_of(request), Floats{20});
}

TEST(AsyncRequest, CanStartItselfAgainAndCallTheModelFromItsCallback) {
  const CompiledModel compiled = compile(swapper(), {num_streams(1)});
  InferRequest request = ready_request(compiled), other = ready_request(compiled);
  int rounds = 0;
  request.set_callback([&](const std::exception_ptr&) {
    if (++rounds < 1000) request.start_async();
    other.infer();
  });
  request.start_async();
  request.wait();
  EXPECT_EQ(rounds, 1000);
}

TEST(AsyncRequest, RefusesAWaitThatCouldNeverEnd) {
  const CompiledModel compiled = compile(swapper(), {num_streams(1)});
  InferRequest request = ready_request(compiled), other = ready_request(compiled);
  request.set_callback([&](const std::exception_ptr&) {
    other.start_async();
    other.wait();
  });
  request.start_async();
  EXPECT_ERROR(request.wait(), "a callback cannot wait");
}

TEST(AsyncRequest, FinishesBeforeItsLastHandleGoes) {
  Floats output(2);
  {
    InferRequest request = ready_request(compile(swapper()));
    request.set_output_tensor({element::f32, {1, 2}, output.data()});
    request.start_async();
  }
  EXPECT_EQ(output, (Floats{2, 1}));
}

TEST(AsyncRequest, CanBeDroppedWithItsModelByItsOwnCallback) {
  InferRequest request = ready_request(compile(swapper()));
  std::latch started(1);
  // Only the callback holds this, so the promise is broken when the request is destroyed.
  auto witness = std::make_shared<std::promise<void>>();
  const std::future<void> destroyed = witness->get_future();
  request.set_callback([&, witness = std::move(witness)](const std::exception_ptr&) {
    started.wait();
    request = {};
  });
  request.start_async();
  started.count_down();
  EXPECT_EQ(destroyed.wait_for(30s), std::future_status::ready);
}

TEST(AsyncInferQueue, GivesEachJobItsOwnResultWhileOthersCallTheModel) {
  const CompiledModel compiled =
      compile(swapper(), {hint::performance_mode(hint::PerformanceMode::THROUGHPUT)});
  AsyncInferQueue queue(compiled, 5);
  Floats results(4000), expected(4000);
  queue.set_callback([&](InferRequest& request, const std::any& job) {
    results[std::any_cast<int>(job)] += result_of(request)[1];
  });
  const auto submit = [&](int first) {
    InferRequest own = ready_request(compiled);
    for (int job = first; job < 4000; job += 2) {
      queue.start_async({rows({expected[job] = static_cast<float>(job), 0})}, job);
      own.infer();
    }
  };
  std::jthread other(submit, 1);
  submit(0);
  other.join();
  queue.wait_all();
  EXPECT_EQ(results, expected);
}

TEST(AsyncInferQueue, ThrowsAnErrorOnceAndCarriesOn) {
  AsyncInferQueue queue(compile(looker_up()), 1);
  EXPECT_ERROR(queue.start_async({rows({1, 2})}), "expects i64");
  queue.start_async({index(5)});
  EXPECT_ERROR(queue.wait_all(), "node 'look_up'");
  queue.set_callback([&](InferRequest&, const std::any&) { queue.wait_all(); });
  queue.start_async({index(0)});
  EXPECT_ERROR(queue.get_idle_request_id(), "cannot wait for its own queue");
  EXPECT_TRUE(queue.is_ready());
  EXPECT_EQ(result_of(queue[0]), Floats{10});
}

TEST(AsyncInferQueue, CanBeDestroyedByItsOwnCallbackAndLosesNoJob) {
  auto queue = std::make_unique<AsyncInferQueue>(compile(swapper(), {num_streams(1)}), 3);
  std::latch started(1);
  std::atomic<int> answers = 0;
  auto witness = std::make_shared<std::promise<void>>();
  const std::future<void> destroyed = witness->get_future();
  queue->set_callback([&, witness = std::move(witness)](InferRequest&, const std::any&) {
    started.wait();
    queue.reset();
    ++answers;
  });
  for (int job = 0; job < 3; ++job) queue->start_async({rows({1, 2})});
  started.count_down();
  ASSERT_EQ(destroyed.wait_for(30s), std::future_status::ready);
  EXPECT_EQ(answers, 3);
}

TEST(AsyncInferQueue, WaitsAtItsEndForTheJobsThatCallbacksStart) {
  std::atomic<int> answers = 0;
  {
    AsyncInferQueue queue(compile(swapper(), {num_streams(1)}), 2);
    queue.set_callback([&](InferRequest&, const std::any&) {
      if (++answers < 1000) queue.start_async({rows({1, 2})});
    });
    queue.start_async({rows({1, 2})});
  }
  EXPECT_EQ(answers, 1000);
}

TEST(AsyncInferQueue, DoesNotCountARequestThatIsStartedByItsOwnHandle) {
  AsyncInferQueue queue(compile(swapper()), 1);
  queue[0].set_input_tensor(rows({1, 2}));
  queue[0].start_async();
  queue[0].wait();
  Gate gate(queue[0]);
  queue.start_async();
  EXPECT_FALSE(queue.is_ready());
  gate.open();
  queue[0].wait();
}

}  // namespace
}  // namespace ferrule::testing
