#include <future>

#include "errors.hpp"
#include "runtime/device.hpp"
#include "virtual_devices.hpp"

namespace ferrule::testing {
namespace {

using hint::Priority;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

const PropertyEntry kNoStandIn = intel_auto::enable_startup_fallback(false);

class Auto : public OnTestDevices {
 protected:
  static DeviceNames where(const CompiledModel& compiled) {
    return compiled.get_property(execution_devices);
  }
  static bool comes_to(const CompiledModel& compiled, const std::string& device) {
    return eventually([&] { return where(compiled) == DeviceNames{device}; });
  }
};

TEST_F(Auto, AListIsTheUsersOrderWhateverTheCost) {
  gpu_.forecast = {1, 1};
  EXPECT_EQ(where(compile_on("AUTO:GPU,CPU", {kNoStandIn})), DeviceNames{"GPU.0"});
  EXPECT_EQ(where(compile_on("AUTO:GPU.1,GPU.0")), DeviceNames{"GPU.1"});
  EXPECT_EQ(where(compile_on("AUTO:GPU,-GPU.0")), DeviceNames{"GPU.1"});
  EXPECT_EQ(where(compile_on("AUTO", {device::priorities("GPU.0", "GPU.1")})),
            DeviceNames{"GPU.0"});
  EXPECT_EQ(cpu_->compiles, 0);
}

TEST_F(Auto, WithoutAListItRanksByCostForTheGoal) {
  cpu_->forecast = {10e-3, 10e-3};
  gpu_.forecast = {8e-3, 1e-3};
  other_gpu_.forecast = {2e-3, 2e-3};
  const CompiledModel compiled = core_.compile_model(fixed_swapper(), kNoStandIn);
  EXPECT_EQ(compiled.get_property(device::priorities), "GPU.1,CPU,GPU.0");
  EXPECT_THAT(compiled.explain(), AllOf(HasSubstr("10 ms on CPU, 8 ms on GPU.0, 2 ms on GPU.1"),
                                        HasSubstr("GPU.1 is chosen, with CPU, GPU.0 in reserve")));
  EXPECT_EQ(where(compile_on("AUTO", {kNoStandIn, {"PERFORMANCE_HINT", "THROUGHPUT"}})),
            DeviceNames{"GPU.0"});
  EXPECT_EQ(where(compile_on("AUTO:-GPU.1", {kNoStandIn})), DeviceNames{"CPU"});
  cpu_->forecast = {1e-9, 1e-9};
  EXPECT_EQ(where(compile_on("AUTO:-CPU")), DeviceNames{"GPU.1"});
}

TEST(AutoOnTheRealCpu, DoesNotLookForAGpuThatCannotWinOrIsNotThere) {
  ModelBuilder large = swapper();
  large.inputs = {{"x", element::f32, {1 << 24, 2}}};
  const auto searches = [](const ModelBuilder& builder, const std::string& device,
                           bool (*may_be_present)()) {
    const Core core;
    int count = 0;
    const auto find_none = [&](DeviceRegistry& /*registry*/) -> DeviceRegistry::Devices {
      ++count;
      fail("there is none");
    };
    devices_of(core).add("GPU", find_none, may_be_present);
    const CompiledModel compiled = core.compile_model(builder.build(), device);
    EXPECT_EQ(compiled.get_property(execution_devices), DeviceNames{"CPU"});
    return count;
  };
  EXPECT_EQ(searches(swapper(), "AUTO", nullptr), 0);
  EXPECT_EQ(searches(large, "AUTO", [] { return false; }), 0);
  EXPECT_EQ(searches(large, "AUTO:-GPU", nullptr), 0);
  EXPECT_EQ(searches(large, "AUTO", nullptr), 1);
}

TEST_F(Auto, PassesOverADeviceThatCannotRunOrCompileTheModel) {
  gpu_.lacks = {"MatMul"};
  other_gpu_.fails_to_compile = true;
  const CompiledModel compiled = compile_on("AUTO:GPU,CPU", {kNoStandIn});
  EXPECT_EQ(where(compiled), DeviceNames{"CPU"});
  EXPECT_EQ(gpu_.compiles, 0);
  EXPECT_THAT(compiled.explain(),
              AllOf(HasSubstr("GPU.0 is passed over: it cannot run these nodes: MatMul ('swap')"),
                    HasSubstr("GPU.1 is passed over: the test device cannot compile")));
  EXPECT_EQ(core_.query_model(fixed_swapper(), "AUTO:GPU.0,CPU").at("swap"), "CPU");
  EXPECT_ERROR(compile_on("AUTO:GPU"),
               "AUTO:GPU has no device for the model. GPU.0: it cannot run these nodes: MatMul "
               "('swap'). GPU.1: the test device cannot compile");
}

TEST_F(Auto, TheCpuStandsInUntilTheHandoverAndIsThenFreed) {
  gpu_.holds_compiling = true;
  const CompiledModel compiled =
      compile_on("AUTO:GPU.0,CPU",
                 load_config(R"({"AUTO": {"LOG_LEVEL": "INFO"}, "GPU": {"NUM_STREAMS": 3}})"));
  const InferRequest request = compiled.create_infer_request();
  EXPECT_EQ(where(compiled), DeviceNames{"(CPU)"});
  expect_to_swap(request);
  EXPECT_EQ(cpu_->calls, 1);

  gpu_.holds_compiling = false;
  ASSERT_TRUE(comes_to(compiled, "GPU.0"));
  EXPECT_TRUE(eventually([&] { return cpu_->live_programs == 0; }));  // though the request lives
  expect_to_swap(request);
  EXPECT_EQ(gpu_.calls, 1);
  EXPECT_EQ(compiled.get_property(num_streams), 3);
  EXPECT_THAT(logged(), AllOf(HasSubstr("LOG_INFO GPU.0 takes over from CPU, with CPU in reserve"),
                              ContainsRegex(R"(NUM_STREAMS +3 +\(load_config section GPU\))"),
                              Not(HasSubstr("Skipped"))));
}

TEST_F(Auto, WithoutTheStartupFallbackCompilingWaits) {
  gpu_.holds_compiling = true;
  auto compiled =
      std::async(std::launch::async, [&] { return compile_on("AUTO:GPU,CPU", {kNoStandIn}); });
  EXPECT_TRUE(eventually([&] { return gpu_.compiles == 1; }));
  EXPECT_EQ(compiled.wait_for(std::chrono::milliseconds(5)), std::future_status::timeout);
  gpu_.holds_compiling = false;
  EXPECT_EQ(where(compiled.get()), DeviceNames{"GPU.0"});
  EXPECT_EQ(cpu_->compiles, 0);
}

TEST_F(Auto, TheStandInStaysIfTheChoiceCannotCompile) {
  gpu_.fails_to_compile = true;
  const CompiledModel compiled = compile_on("AUTO:GPU.0,CPU");
  ASSERT_TRUE(comes_to(compiled, "CPU"));
  expect_to_swap(compiled.create_infer_request());
  EXPECT_EQ(cpu_->compiles, 1);
}

TEST_F(Auto, ADynamicModelIsRehearsedBeforeTheHandover) {
  const CompiledModel compiled = core_.compile_model(swapper().build(), "AUTO:GPU.0,CPU");
  ASSERT_TRUE(comes_to(compiled, "GPU.0"));
  EXPECT_EQ(gpu_.calls, 1);
}

TEST_F(Auto, ACallbackMayDestroyTheModelAtAnyPoint) {
  for (int round = 0; round < 60; ++round) {
    gpu_.fails_from_call = round % 2 == 0 ? 0 : INT64_MAX;
    const std::string device = round % 3 == 0 ? "MULTI:GPU.0,CPU" : "AUTO:GPU.0,CPU";
    std::promise<void> started;
    auto request = std::make_shared<InferRequest>(
        compile_on(device, {{"ENABLE_RUNTIME_FALLBACK", true}}).create_infer_request());
    request->set_input_tensor(rows({1, 2}));
    request->set_callback(
        [request, go = started.get_future().share()](const std::exception_ptr& error) {
          EXPECT_FALSE(error);
          go.wait();
          *request = {};
        });
    std::this_thread::sleep_for(std::chrono::microseconds(20 * round));
    request->start_async();
    started.set_value();
    ASSERT_TRUE(eventually([&] { return cpu_->live_programs + gpu_.live_programs == 0; }));
  }
}

TEST_F(Auto, AFailedRequestIsRerunOnTheNextDevice) {
  const CompiledModel compiled = compile_on(
      "AUTO:GPU,CPU", {kNoStandIn, log::level(log::Level::WARNING), enable_profiling(true)});
  InferRequest request = compiled.create_infer_request();
  expect_to_swap(request);
  const size_t steps = request.get_profiling_info().size();
  gpu_.fails_from_call = other_gpu_.fails_from_call = 0;
  expect_to_swap(request);
  EXPECT_EQ(request.get_profiling_info().size(), steps);
  EXPECT_EQ(where(compiled), DeviceNames{"CPU"});
  EXPECT_EQ(gpu_.live_programs + other_gpu_.live_programs, 0);
  EXPECT_EQ(logged(),
            "LOG_WARNING GPU.0 has failed: the test device has failed.\n"
            "LOG_WARNING GPU.1 has failed: the test device has failed.\n");

  // The last device is kept, since it may recover.
  cpu_->fails_from_call = 0;
  EXPECT_ERROR(request.infer(), "the test device has failed");
  cpu_->fails_from_call = INT64_MAX;
  expect_to_swap(request);
}

TEST_F(Auto, WithoutTheRuntimeFallbackAFailureReachesTheCaller) {
  gpu_.fails_from_call = 0;
  for (const char* device : {"AUTO:GPU,CPU", "MULTI:GPU,CPU"}) {
    AnyMap config{intel_auto::enable_runtime_fallback(false)};
    if (device[0] == 'A') config.insert(kNoStandIn);
    EXPECT_ERROR(expect_to_swap(compile_on(device, config).create_infer_request()),
                 "the test device has failed");
  }
  EXPECT_EQ(cpu_->calls + other_gpu_.calls, 0);
}

TEST_F(Auto, AUsersMistakeIsNoDeviceFailure) {
  ModelBuilder lookup;
  lookup.inputs = {{"index", element::i64, {1}}};
  lookup.outputs = {{"y", element::f32, PartialShape::dynamic()}};
  lookup.weights = {{"table", make_tensor<float>({2}, {5, 6})}};
  lookup.nodes = {{.op_type = "Gather", .inputs = {"table", "index"}, .outputs = {"y"}}};
  for (const char* device : {"AUTO:GPU", "MULTI:GPU"}) {
    const CompiledModel compiled = core_.compile_model(lookup.build(), device);
    const DeviceNames before = where(compiled);
    InferRequest request = compiled.create_infer_request();
    EXPECT_ERROR(request.set_input_tensor(make_tensor<int64_t>({2}, {0, 0})), "expects the shape");
    request.set_input_tensor(make_tensor<int64_t>({1}, {7}));
    EXPECT_ERROR(request.infer(), "index 7");
    request.start_async();
    EXPECT_ERROR(request.wait(), "index 7");

    request.set_input_tensor(make_tensor<int64_t>({1}, {1}));
    gpu_.on_call = [&] { request.cancel(); };
    EXPECT_ERROR(request.infer(), "cancelled");
    gpu_.on_call = {};
    request.set_output_allocator([](auto&&...) -> Tensor { throw std::length_error("no room"); });
    EXPECT_THROW(request.infer(), std::length_error);
    EXPECT_EQ(where(compiled), before);
  }
  EXPECT_EQ(other_gpu_.calls, 0);
}

TEST_F(Auto, TenThousandRequestsSurviveAHandoverAndTwoFailures) {
  gpu_.holds_compiling = true;
  gpu_.streams = other_gpu_.streams = cpu_->streams = 2;
  gpu_.fails_from_call = other_gpu_.fails_from_call = 2'000;
  const CompiledModel compiled = compile_on("AUTO:GPU,CPU");
  expect_all_answered(compiled, 10'000, [&](int number) {
    if (number >= 1'000) gpu_.holds_compiling = false;
    // The others are still under way at the handover, unless the machine holds it up.
    if (number >= 3'000 && gpu_.calls == 0)
      eventually([&] { return where(compiled)[0] != "(CPU)"; });
  });
  EXPECT_GT(gpu_.calls, 2'000);
  EXPECT_GT(other_gpu_.calls, 2'000);
  EXPECT_EQ(cpu_->calls, 6'000);
  EXPECT_EQ(cpu_->compiles, 2);
  EXPECT_EQ(where(compiled), DeviceNames{"CPU"});
  EXPECT_TRUE(eventually([&] { return gpu_.live_programs + other_gpu_.live_programs == 0; }));
}

TEST_F(Auto, AModelKeepsOffTheDeviceOfAMoreImportantOne) {
  const auto with = [&](Priority priority, const char* device = "AUTO:GPU") {
    return compile_on(device, {hint::model_priority(priority)});
  };
  CompiledModel high = with(Priority::HIGH);
  const CompiledModel medium = with(Priority::DEFAULT);
  EXPECT_EQ(where(high), DeviceNames{"GPU.0"});
  EXPECT_EQ(where(with(Priority::HIGH)), DeviceNames{"GPU.0"});
  EXPECT_EQ(where(medium), DeviceNames{"GPU.1"});
  EXPECT_THAT(medium.explain(), HasSubstr("GPU.0 has a model of higher priority"));
  EXPECT_EQ(where(with(Priority::LOW)), DeviceNames{"GPU.1"});
  EXPECT_EQ(where(with(Priority::LOW, "MULTI:GPU,CPU")), DeviceNames{"CPU"});
  high = {};
  EXPECT_EQ(where(with(Priority::LOW)), DeviceNames{"GPU.0"});
}

TEST_F(Auto, AModelOutlivesItsCoreAndCanStillFallBack) {
  const CompiledModel compiled = compile_on("AUTO:GPU.0,MULTI:GPU.1,CPU");
  core_ = Core();
  gpu_.fails_from_call = 0;
  expect_to_swap(compiled.create_infer_request());
  EXPECT_EQ(where(compiled), (DeviceNames{"GPU.1", "CPU"}));
}

}  // namespace
}  // namespace ferrule::testing
