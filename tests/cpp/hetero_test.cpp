#include <gmock/gmock.h>

#include <latch>

#include "errors.hpp"
#include "small_models.hpp"
#include "test_device.hpp"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Devices = std::map<std::string, std::string>;

/// Each node has its output's name.
ModelBuilder model_of(std::vector<OnnxNode> nodes) {
  ModelBuilder builder = swapper();
  for (OnnxNode& node : nodes) node.name = node.outputs.front();
  builder.nodes = std::move(nodes);
  return builder;
}

/// The GPU lacks the middle one.
ModelBuilder sandwich() {
  return model_of({{"MatMul", {"x", "w"}, {"a"}}, {"Abs", {"a"}, {"b"}}, {"Neg", {"b"}, {"y"}}});
}

Floats run_on(const CompiledModel& compiled, const Floats& input) {
  InferRequest request = compiled.create_infer_request();
  request.set_input_tensor(rows(input));
  request.infer();
  return result_of(request);
}

class Hetero : public ::testing::Test {
 protected:
  Hetero() {
    gpu_->lacks = {"Abs"};
    gpu_->forecast = {0, 0};  // no transfer costs anything
  }

  CompiledModel compile(const ModelBuilder& builder, const AnyMap& config = {}) const {
    return core_.compile_model(builder.build(), "HETERO:GPU,CPU", config);
  }

  Core core_;
  std::shared_ptr<TestDevice> cpu_ = add_test_device(core_, "CPU");
  std::shared_ptr<TestDevice> gpu_ = add_test_device(core_, "GPU");
};

TEST_F(Hetero, GoesBackToTheFirstDeviceAfterANodeThatItLacks) {
  const Devices placed{{"a", "GPU"}, {"b", "CPU"}, {"y", "GPU"}};
  EXPECT_EQ(core_.query_model(sandwich().build(), "HETERO:GPU,CPU"), placed);
  const CompiledModel compiled = compile(sandwich(), {enable_profiling(true)});
  EXPECT_EQ(compiled.get_runtime_model()->get_affinities(), placed);
  EXPECT_EQ(compiled.get_property(hetero::number_of_submodels), 3);
  EXPECT_THAT(compiled.get_property(execution_devices), ElementsAre("GPU", "CPU"));
  EXPECT_THAT(compiled.explain(), HasSubstr("Part 2 runs on CPU.\n  \"b\": GPU cannot run Abs."));

  InferRequest request = compiled.create_infer_request();
  request.set_input_tensor(rows({1, -2}));
  request.infer();
  EXPECT_THAT(result_of(request), ElementsAre(-2, -1));
  EXPECT_EQ(gpu_->calls, 2);
  EXPECT_EQ(cpu_->calls, 1);
  std::vector<std::string> profiled;
  for (const ProfilingInfo& step : request.get_profiling_info()) profiled.push_back(step.node_name);
  EXPECT_THAT(profiled, ElementsAre("a", "b", "y"));
}

TEST_F(Hetero, GathersInterleavedBranchesIntoFewParts) {
  const CompiledModel compiled = compile(model_of({{"Neg", {"x"}, {"a"}},
                                                   {"Abs", {"x"}, {"b"}},
                                                   {"Add", {"a", "b"}, {"c"}},
                                                   {"Abs", {"b"}, {"d"}},
                                                   {"Mul", {"c", "d"}, {"y"}}}));
  EXPECT_EQ(compiled.get_property(hetero::number_of_submodels), 2);
  EXPECT_THAT(run_on(compiled, {1, -2}), ElementsAre(0, 8));
}

TEST_F(Hetero, KeepsAnIslandWhoseTransfersCostMoreThanItsWork) {
  cpu_->forecast = {1e-6, 1e-6};
  gpu_->forecast = {1e-3, 1e-3};
  const CompiledModel compiled = compile(sandwich());
  EXPECT_THAT(compiled.get_property(execution_devices), ElementsAre("CPU"));
  EXPECT_THAT(compiled.explain(), HasSubstr("the transfers to and from GPU would take 1000.0 us"));
  EXPECT_THAT(run_on(compiled, {1, -2}), ElementsAre(-2, -1));
  EXPECT_THAT(compile(swapper()).get_property(execution_devices), ElementsAre("GPU"));
}

TEST_F(Hetero, FollowsAffinitiesAndPlacesTheRestItself) {
  const std::shared_ptr<Model> model = sandwich().build();
  const Model before = *model;  // NOLINT(performance-unnecessary-copy-initialization)
  model->get_ops().back().get_rt_info()["affinity"] = "CPU";
  EXPECT_TRUE(before.get_affinities().empty());
  EXPECT_EQ(core_.compile_model(model, "HETERO:GPU,CPU").get_runtime_model()->get_affinities(),
            (Devices{{"a", "GPU"}, {"b", "CPU"}, {"y", "CPU"}}));

  model->set_affinities({{"b", "GPU"}});
  EXPECT_ERROR(core_.compile_model(model, "HETERO:GPU,CPU"),
               "node 'b' (Abs) has the affinity GPU, which cannot run it");
  model->set_affinities({{"b", "NPU"}});
  EXPECT_ERROR(core_.compile_model(model, "HETERO:GPU,CPU"),
               "node 'b' has the affinity 'NPU', but HETERO's devices are GPU, CPU");
}

TEST_F(Hetero, SaysWhenAnAffinityHasNoEffect) {
  const auto model = model_of({{"Identity", {"x"}, {"a"}}, {"Neg", {"a"}, {"y"}}}).build();
  model->set_affinities({{"a", "CPU"}});
  EXPECT_THAT(core_.compile_model(model, "HETERO:GPU,CPU").explain(),
              HasSubstr("their affinities have no effect: \"a\""));
}

TEST_F(Hetero, NamesANodeThatNoDeviceCanRun) {
  EXPECT_ERROR(core_.compile_model(sandwich().build(), "HETERO:GPU"),
               "no device in the list can run node 'b' (Abs)");
  EXPECT_EQ(core_.query_model(sandwich().build(), "HETERO:GPU"),
            (Devices{{"a", "GPU"}, {"y", "GPU"}}));
}

// The first request can leave the CPU only once the second has entered the GPU.
TEST_F(Hetero, OverlapsThePartsOfAsynchronousRequests) {
  std::latch on_cpu(1), second_on_gpu(2);
  std::once_flag once;
  gpu_->on_call = [&] { second_on_gpu.count_down(); };
  cpu_->on_call = [&] {
    std::call_once(once, [&] { on_cpu.count_down(); });
    second_on_gpu.wait();
  };
  const CompiledModel compiled =
      compile(model_of({{"Neg", {"x"}, {"a"}}, {"Abs", {"a"}, {"y"}}}),
              {hint::performance_mode(hint::PerformanceMode::THROUGHPUT)});
  EXPECT_EQ(compiled.get_property(optimal_number_of_infer_requests), 2);
  InferRequest first = compiled.create_infer_request(), second = compiled.create_infer_request();
  first.set_input_tensor(rows({1, -2}));
  second.set_input_tensor(rows({-3, 4}));
  first.start_async();
  on_cpu.wait();
  second.start_async();
  first.wait();
  second.wait();
  EXPECT_THAT(result_of(first), ElementsAre(1, 2));
  EXPECT_THAT(result_of(second), ElementsAre(3, 4));
}

TEST_F(Hetero, StopsBetweenPartsWhenCancelled) {
  InferRequest request;
  cpu_->on_call = [&] { request.cancel(); };
  request = compile(sandwich()).create_infer_request();
  request.set_input_tensor(rows({1, -2}));
  EXPECT_ERROR(request.infer(), "cancelled");
  EXPECT_EQ(gpu_->calls, 1);
}

TEST_F(Hetero, GivesEachDeviceItsOwnSection) {
  const AnyMap sections{{"HETERO", AnyMap{enable_profiling(true)}},
                        {"CPU", AnyMap{num_streams(2)}},
                        {"GPU", AnyMap{num_streams(3)}}};
  const CompiledModel compiled = compile(sandwich(), {{kLoadedConfig, sections}});
  const auto devices = compiled.get_property(device::properties.name()).as<AnyMap>();
  for (const auto& [name, streams] : {std::pair{"CPU", 2}, {"GPU", 3}}) {
    EXPECT_EQ(devices.at(name).as<AnyMap>().at("NUM_STREAMS").as<int>(), streams);
    EXPECT_TRUE(devices.at(name).as<AnyMap>().at("PERF_COUNT").as<bool>());
  }
}

TEST(HeteroPipeline, DividesTheWeightsByMemory) {
  ModelBuilder builder = model_of({{"MatMul", {"x", "w"}, {"a"}},
                                   {"MatMul", {"a", "u"}, {"b"}},
                                   {"MatMul", {"b", "v"}, {"c"}},
                                   {"MatMul", {"c", "t"}, {"y"}}});
  for (const auto& [name, factor] : {std::pair{"u", 2.0F}, {"v", 3.0F}, {"t", 5.0F}})
    builder.weights[name] = make_tensor<float>({2, 2}, {factor, 0, 0, factor});
  const auto place = [&](const std::string& device, int64_t first_memory, int64_t second_memory) {
    const Core core;
    const auto gpus = add_test_devices(core, "GPU", 2);
    gpus[0]->memory_bytes = first_memory;
    gpus[1]->memory_bytes = second_memory;
    gpus[0]->forecast = gpus[1]->forecast = {0, 0};
    const CompiledModel compiled = core.compile_model(
        builder.build(), device, {{"MODEL_DISTRIBUTION_POLICY", "PIPELINE_PARALLEL"}});
    EXPECT_THAT(run_on(compiled, {1, 2}), ElementsAre(60, 30));
    std::vector<std::string> devices;
    for (const auto& [node, where] : compiled.get_runtime_model()->get_affinities())
      devices.push_back(where);
    return join(devices, " ");
  };
  // Each weight takes 16 bytes, and a fifth more is allowed for it.
  EXPECT_EQ(place("HETERO:GPU.0,GPU.1", 80, 80), "GPU.0 GPU.0 GPU.0 GPU.0");
  EXPECT_EQ(place("HETERO:GPU.0,GPU.1", 60, 80), "GPU.0 GPU.0 GPU.0 GPU.1");
  EXPECT_EQ(place("HETERO:GPU.0,GPU.1", 11, 29), "GPU.0 GPU.1 GPU.1 GPU.1");
  EXPECT_EQ(place("HETERO:GPU.0,GPU.1,CPU", 20, 40), "GPU.0 GPU.1 GPU.1 CPU");
}

}  // namespace
}  // namespace ferrule::testing
