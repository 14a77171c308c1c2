#include "virtual_devices.hpp"

namespace ferrule::testing {
namespace {

class NestedDevices : public OnTestDevices, public ::testing::WithParamInterface<const char*> {};

TEST_P(NestedDevices, AFailureAtTheBottomCostsNoRequest) {
  other_gpu_.forecast = gpu_.forecast = {1e-7, 1e-7};
  const AnyMap config = load_config(R"({"BATCH": {"AUTO_BATCH_TIMEOUT": 0},
                                  "AUTO": {"ENABLE_STARTUP_FALLBACK": false},
                                  "MULTI": {"SCHEDULE_POLICY": "ROUND_ROBIN"}})");
  const CompiledModel compiled = compile_on(GetParam(), config);
  expect_all_answered(compiled, 1'000, [&](int number) {
    if (number == 200) gpu_.fails_from_call = 0;
  });
  // On a busy machine, the GPU's thread may not have had a turn since.
  for (int call = 0; call < 2; ++call) expect_to_swap(compiled.create_infer_request());
  EXPECT_THAT(compiled.get_property(execution_devices),
              ::testing::Not(::testing::Contains("GPU.0")));
}

INSTANTIATE_TEST_SUITE_P(Lists, NestedDevices,
                         ::testing::Values("MULTI:BATCH:GPU.0(4),CPU", "AUTO:BATCH:GPU.0(4),CPU",
                                           "AUTO:GPU.0,HETERO:GPU.1,CPU", "BATCH:AUTO:GPU.0,CPU(4)",
                                           "HETERO:MULTI:GPU.0,GPU.1"));

}  // namespace
}  // namespace ferrule::testing
