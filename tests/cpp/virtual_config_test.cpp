#include "base/error.hpp"
#include "errors.hpp"
#include "virtual_devices.hpp"

namespace ferrule::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class VirtualConfig : public OnTestDevices {
 protected:
  static Any on(const CompiledModel& compiled, const std::string& device, const std::string& key) {
    return compiled.get_property(device::properties).at(device).as<AnyMap>().at(key);
  }
};

TEST_F(VirtualConfig, AutosSectionAppliesReadsBackAndIsLogged) {
  core_.set_property(hint::execution_mode(hint::ExecutionMode::PERFORMANCE));
  const CompiledModel compiled = compile_on("AUTO:GPU.0,CPU", load_config(R"({"AUTO": {
      "ENABLE_STARTUP_FALLBACK": "NO", "ENABLE_RUNTIME_FALLBACK": "NO",
      "EXECUTION_MODE_HINT": "ACCURACY", "LOG_LEVEL": "LOG_DEBUG"}})"));
  EXPECT_FALSE(compiled.get_property(intel_auto::enable_startup_fallback));
  EXPECT_FALSE(compiled.get_property(intel_auto::enable_runtime_fallback));
  EXPECT_EQ(compiled.get_property(log::level), log::Level::DEBUG);
  EXPECT_EQ(on(compiled, "GPU.0", "EXECUTION_MODE_HINT"), Any("ACCURACY"));
  EXPECT_THAT(logged(),
              ContainsRegex(R"(LOG_INFO compiled for AUTO:GPU.0,CPU.*)"
                            R"(ENABLE_STARTUP_FALLBACK +NO +\(load_config section AUTO\).*)"
                            R"(LOG_INFO     GPU.0.*)"
                            R"(EXECUTION_MODE_HINT +ACCURACY +\(load_config section AUTO\))"));
  gpu_.fails_from_call = 0;
  EXPECT_ERROR(expect_to_swap(compiled.create_infer_request()), "the test device has failed");
  EXPECT_EQ(cpu_->compiles, 0);
}

TEST_F(VirtualConfig, EachSectionReachesItsOwnDeviceAlone) {
  const CompiledModel compiled = compile_on("MULTI:GPU,CPU", load_config(R"({
      "MULTI": {"NUM_STREAMS": 2, "SCHEDULE_POLICY": "ROUND_ROBIN", "INFERENCE_NUM_THREADS": 7},
      "CPU": {"NUM_STREAMS": 3, "PERF_COUNT": true, "LOG_LEVEL": "INFO"},
      "GPU.1": {"NUM_STREAMS": 4},
      "AUTO": {"NUM_STREAMS": 9}})"));
  EXPECT_EQ(compiled.get_property("NUM_STREAMS"),
            Any(AnyMap{{"CPU", 3}, {"GPU.0", 2}, {"GPU.1", 4}}));
  EXPECT_EQ(compiled.get_property(inference_num_threads), 7);
  EXPECT_EQ(compiled.get_property(hint::inference_precision), element::f32);
  EXPECT_EQ(compiled.get_property(optimal_number_of_infer_requests), 12);
  EXPECT_EQ(on(compiled, "GPU.1", "PERFORMANCE_HINT"), Any("THROUGHPUT"));
  EXPECT_THAT(compiled.explain(), HasSubstr("Skipped load_config section AUTO"));
  EXPECT_THAT(logged(), AllOf(HasSubstr("compiled for CPU"), Not(HasSubstr("GPU"))));
  std::vector<bool> is_profiled;
  for (int call = 0; call < 3; ++call) {
    const InferRequest request = compiled.create_infer_request();
    expect_to_swap(request);
    is_profiled.push_back(!request.get_profiling_info().empty());
  }
  EXPECT_EQ(is_profiled, (std::vector{false, false, true}));
}

TEST_F(VirtualConfig, AStrongerSourceWinsAndWithinOneTheInnerDevice) {
  AnyMap config;
  const auto expect = [&](int64_t streams, const std::string& origin) {
    EXPECT_THAT(compile_on("MULTI:CPU", config).explain(),
                ContainsRegex(fmt::format(R"(NUM_STREAMS +{} +\({}\))", streams, origin)));
  };
  core_.set_property("MULTI", num_streams(2));
  EXPECT_EQ(core_.get_property("MULTI", num_streams), 2);
  expect(2, "set_property");
  core_.set_property("CPU", num_streams(3));
  core_.set_property("MULTI", num_streams(2));
  expect(3, "set_property");
  config.insert(num_streams(4));
  expect(4, "compile argument");
  config[kLoadedConfig] = "{MULTI:{NUM_STREAMS:5}}";
  expect(5, "load_config section MULTI");
  config[kLoadedConfig] = "{MULTI:{NUM_STREAMS:5},CPU:{NUM_STREAMS:6}}";
  expect(6, "load_config section CPU");
  config[kLoadedConfig] = "{MULTI:{DEVICE_PROPERTIES:{CPU:{NUM_STREAMS:7}}},CPU:{NUM_STREAMS:6}}";
  expect(7, "load_config section MULTI, DEVICE_PROPERTIES section CPU");
  EXPECT_EQ(compile_on("CPU", config).get_property(num_streams), 6);
  config.insert(device::properties("MULTI", num_streams(8)));
  expect(8, "DEVICE_PROPERTIES section MULTI");
}

TEST_F(VirtualConfig, ReadBackNestsAsTheDevicesDo) {
  const CompiledModel compiled = compile_on("AUTO:MULTI", load_config(R"({
      "AUTO": {"PERFORMANCE_HINT_NUM_REQUESTS": 1},
      "MULTI": {"MULTI_DEVICE_PRIORITIES": "GPU.1, CPU"}})"));
  EXPECT_EQ(compiled.get_property(execution_devices), (DeviceNames{"GPU.1", "CPU"}));
  EXPECT_EQ(compiled.get_property(optimal_number_of_infer_requests), 1);
  const auto inner = on(compiled, "MULTI", "DEVICE_PROPERTIES").as<AnyMap>();
  EXPECT_EQ(inner.at("CPU").as<AnyMap>().at("PERFORMANCE_HINT_NUM_REQUESTS"), Any(1));
  for (const PropertyName& key : compiled.get_property(supported_properties))
    EXPECT_NO_THROW(compiled.get_property(key));
  for (const PropertyName& key : core_.get_property("MULTI", supported_properties))
    EXPECT_NO_THROW(core_.get_property("MULTI", key));
  EXPECT_EQ(core_.get_property("MULTI", hint::performance_mode), hint::PerformanceMode::THROUGHPUT);
}

TEST_F(VirtualConfig, ASettingThatHasNoEffectIsReported) {
  const AnyMap cumulative{{"PERFORMANCE_HINT", "CUMULATIVE_THROUGHPUT"},
                          intel_auto::enable_startup_fallback(true)};
  const CompiledModel compiled = compile_on("AUTO", cumulative);
  EXPECT_EQ(compiled.get_property(execution_devices).size(), 3);
  EXPECT_EQ(on(compiled, "CPU", "PERFORMANCE_HINT"), Any("THROUGHPUT"));
  EXPECT_FALSE(compiled.get_property(intel_auto::enable_startup_fallback));
  EXPECT_THAT(compiled.explain(), HasSubstr("compile argument asked for YES, but CUMULATIVE"));
  EXPECT_THAT(compile_on("AUTO:CPU(2)", {{"SCHEDULE_POLICY", "ROUND_ROBIN"}}).explain(),
              AllOf(HasSubstr("SCHEDULE_POLICY has no effect"), HasSubstr("list have no effect")));
}

TEST_F(VirtualConfig, ABadListIsNamedWithWhatIsAvailable) {
  for (const auto& [device, mistake] : std::vector<std::pair<std::string, std::string>>{
           {"AUTO:", "the list of devices is empty"},
           {"AUTO:GPU,", "a device's name is missing"},
           {"AUTO:,CPU", "a device's name is missing"},
           {"AUTO:-", "a device's name is missing"},
           {"AUTO:GPU;CPU", "unknown device 'GPU;CPU'"},
           {"AUTO:GPU.2,CPU", "unknown device 'GPU.2'"},
           {"AUTO:NPU", "unknown device 'NPU'"},
           {"AUTO:CPU:GPU", "unknown device 'CPU:GPU'"},
           {"AUTO.1", "unknown device 'AUTO.1'"},
           {"AUTO:-TPU", "'-TPU' excludes no hardware"},
           {"AUTO:-CPU,-GPU", "no device is left"},
           {"AUTO:CPU,-CPU", "no device is left"},
           {"AUTO:-CPU(2)", "cannot have a number"},
           {"MULTI", "it needs a list of devices"},
           {"MULTI:-CPU", "only AUTO can exclude"},
           {"MULTI:CPU(0)", "must be from 1 to"},
           {"MULTI:CPU(-1)", "must be from 1 to"},
           {"MULTI:CPU()", "must be from 1 to"},
           {"MULTI:CPU(99999999999999999999)", "must be from 1 to"},
           {"MULTI:CPU(2", "do not match"},
           {"MULTI:CPU2)", "do not match"},
           {"MULTI:(2)", "a device's name is missing"}}) {
    SCOPED_TRACE(device);
    EXPECT_ERROR(compile_on(device), mistake);
    EXPECT_ERROR(compile_on(device), "available: CPU, GPU.0, GPU.1");
  }
  EXPECT_ERROR(compile_on("MULTI:GPU,GPU.1"), "GPU.1 is listed twice");
  EXPECT_ERROR(compile_on("AUTO:MULTI:AUTO:CPU"), "AUTO cannot be under AUTO");
  EXPECT_ERROR(core_.get_property("AUTO:CPU", "LOG_LEVEL"), "for AUTO, not for 'AUTO:CPU'");
}

TEST_F(VirtualConfig, ABadKeyIsAnErrorAndNoReasonToFallBack) {
  EXPECT_ERROR(
      compile_on("AUTO:GPU", {inference_num_threads(2)}),
      "compile argument: INFERENCE_NUM_THREADS is not a property of AUTO:GPU or of a device "
      "in its list; available: PERFORMANCE_HINT, ");
  EXPECT_ERROR(compile_on("AUTO:-CPU", {inference_num_threads(2)}), "is not a property");
  EXPECT_ERROR(compile_on("MULTI:CPU", load_config(R"({"MULTI": {"ENABLE_STARTUP_FALLBACK": 0}})")),
               "load_config section MULTI: ENABLE_STARTUP_FALLBACK is not a property");
  EXPECT_ERROR(compile_on("AUTO", load_config(R"({"AUTO": {"ENABLE_STARTUP_FALBACK": 0}})")),
               "did you mean ENABLE_STARTUP_FALLBACK?");
  EXPECT_ERROR(compile_on("AUTO:GPU,CPU", load_config(R"({"GPU": {"NUM_STREAMS": "two"}})")),
               "load_config section GPU: NUM_STREAMS");
  EXPECT_ERROR(compile_on("CPU", {intel_auto::enable_runtime_fallback(true)}),
               "a property of AUTO, MULTI, not of CPU");
  EXPECT_ERROR(compile_on("AUTO:GPU").get_property(inference_num_threads), "a property of CPU");
  EXPECT_ERROR(compile_on("AUTO:GPU").set_property(num_streams(2)), "cannot change once");
  EXPECT_ERROR(core_.compile_model("bytes", rows({1, 2}), "AUTO"), "holds its own weights");
}

}  // namespace
}  // namespace ferrule::testing
