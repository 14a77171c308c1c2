#include "base/error.hpp"
#include "errors.hpp"
#include "small_models.hpp"

namespace ferrule::testing {
namespace {

using hint::PerformanceMode;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(Properties, EachSourceBeatsTheOnesBefore) {
  Core core;
  const auto model = swapper().build();
  AnyMap config;
  const auto expect = [&](int64_t requests, const std::string& origin) {
    const CompiledModel compiled = core.compile_model(model, "CPU", config);
    EXPECT_EQ(compiled.get_property(hint::num_requests), requests);
    EXPECT_THAT(compiled.explain(),
                ContainsRegex(fmt::format(R"(NUM_REQUESTS +{} +\({}\))", requests, origin)));
  };
  expect(0, "default");
  core.set_property("CPU", hint::num_requests(1));
  expect(1, "set_property");
  config.insert(hint::num_requests(2));
  expect(2, "compile argument");
  config.merge(load_config(R"({"CPU": {"PERFORMANCE_HINT_NUM_REQUESTS": 3}})"));
  expect(3, "load_config section CPU");
  config["DEVICE_PROPERTIES"] =
      "{GPU:{NUM_STREAMS:2}, CPU:{PERF_COUNT:NO,PERFORMANCE_HINT_NUM_REQUESTS:4}}";
  expect(4, "DEVICE_PROPERTIES section CPU");
  config.insert(device::properties("CPU", hint::num_requests(5)));
  expect(5, "DEVICE_PROPERTIES section CPU");
  EXPECT_EQ(core.get_property("CPU", hint::num_requests), 1);
}

TEST(Properties, AllThatAreListedCanBeReadAndTheMutableOnesSet) {
  Core core;
  for (const PropertyName& key : core.get_property("CPU", supported_properties)) {
    const Any value = core.get_property("CPU", key);
    if (key.is_mutable()) {
      core.set_property("CPU", {{key, value.as<std::string>()}});
      EXPECT_EQ(core.get_property("CPU", key), value);
    } else {
      EXPECT_ERROR(core.set_property("CPU", {{key, value}}), key + " is read-only");
    }
  }
  const CompiledModel compiled = core.compile_model(
      swapper().build(), "CPU", hint::performance_mode(PerformanceMode::THROUGHPUT));
  EXPECT_EQ(compiled.get_property(hint::performance_mode), PerformanceMode::THROUGHPUT);
  for (const PropertyName& key : compiled.get_property(supported_properties)) {
    EXPECT_FALSE(key.is_mutable());
    EXPECT_NO_THROW(compiled.get_property(key));
  }
}

TEST(Properties, AFailedSetChangesNothing) {
  Core core;
  EXPECT_ERROR(core.set_property({num_streams(2), {"PERF_COUNT", "maybe"}}),
               "PERF_COUNT: expected one of YES, NO");
  EXPECT_ERROR(core.set_property("TPU", num_streams(2)), "unknown device 'TPU'; available: CPU");
  EXPECT_ERROR(core.set_property(device::properties("CPU", num_streams(2))),
               "only for compile_model");
  EXPECT_EQ(core.get_property("CPU", num_streams), 1);
}

TEST(Properties, MistakesAreNamedWithWhatWouldBeRight) {
  const auto with = [](const AnyMap& config) { compile(swapper(), config); };
  EXPECT_ERROR(with({{"NUM_STREAM", 1}}), "'NUM_STREAM'; did you mean NUM_STREAMS?");
  EXPECT_ERROR(with({{"PERFORMANCE_HINT", "FAST"}}), "LATENCY, THROUGHPUT");
  EXPECT_ERROR(with({{"NUM_STREAMS", "two"}}), "1 or more, AUTO or NUMA");
  EXPECT_ERROR(with({{"INFERENCE_NUM_THREADS", -1}}), "0 or more");
  EXPECT_ERROR(with({{"DEVICE_PROPERTIES", "{CPU:{NUM_STREAMS:1}"}}), "do not match");
  EXPECT_ERROR(load_config(R"({"CUP": {}})"), "'CUP'; did you mean CPU?");
  EXPECT_ERROR(load_config(R"({"NUM_STREAMS": 1})"), "put it in a section");
  EXPECT_ERROR(load_config("{\n\"CPU\": {,}}"), "line 2, column 9");
  EXPECT_ERROR(load_config(R"({"CPU": {"perf_count": true, "PERF_COUNT": false}})"), "given twice");
  EXPECT_ERROR(load_config(R"({"CPU": {"NUM_STREAMS": 1.5}})"), "'1.5'");
  EXPECT_ERROR(load_config(R"({"CPU": {"NUM_STREAMS": 1,}})"), "no comma before '}'");
  EXPECT_ERROR(load_config("absent.json"), "'absent.json': there is no such file");
}

TEST(Properties, TheInstructionSetDecidesWhichKernelsRun) {
  if (!Core().get_property("CPU", cpu_instruction_set).starts_with("AVX"))
    GTEST_SKIP() << "one set";
  // x^2 - 1 keeps its last bit only through a fused multiply-add, which SSSE3 lacks.
  constexpr float x = 1 + 0x1p-12F;
  ModelBuilder builder = swapper();
  builder.weights["w"] = make_tensor<float>({2, 1}, {-1, x});
  const auto result_on = [&](const char* set) {
    InferRequest request = compile(builder, {cpu_instruction_set(set)}).create_infer_request();
    request.set_input_tensor(rows({1, x}));
    request.infer();
    return result_of(request);
  };
  EXPECT_EQ(result_on("AVX2"), Floats{0x1p-11F + 0x1p-24F});
  EXPECT_EQ(result_on("SSSE3"), Floats{0x1p-11F});
  EXPECT_ERROR(result_on("NEON"), "this CPU cannot run NEON");
}

TEST(Properties, WhatCannotBeHonouredReadsBackAsItIsAndIsExplained) {
  const CompiledModel compiled = compile(
      swapper(),
      load_config(R"({"cpu": {"inference_precision_hint": "BF16"}, "NPU": {"TURBO": true}})"));
  EXPECT_EQ(compiled.get_property(hint::inference_precision), element::f32);
  EXPECT_THAT(compiled.explain(), HasSubstr("load_config section CPU asked for bf16"));
  EXPECT_THAT(compiled.explain(), HasSubstr("Skipped load_config section NPU"));
}

}  // namespace
}  // namespace ferrule::testing
