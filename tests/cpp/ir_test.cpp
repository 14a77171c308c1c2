// The C++ side of reading IR and of variables. tests/python compares both with OpenVINO.
#include <gmock/gmock.h>

#include "base/tensor_access.hpp"
#include "ferrule/ferrule.hpp"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

// y = total + x, which becomes the total. It starts from the constant.
constexpr const char* kRunningTotalIr = R"(<net version="11"><layers>
  <layer id="0" name="x" type="Parameter" version="opset1">
    <data shape="2" element_type="f32"/><output><port id="0" names="x"/></output></layer>
  <layer id="1" name="start" type="Const" version="opset1">
    <data shape="2" element_type="f32" offset="4" size="8"/><output><port id="0"/></output></layer>
  <layer id="2" name="read" type="ReadValue" version="opset3"><data variable_id="total"/>
    <input><port id="0"/></input>
    <output><port id="1" precision="FP32"><dim>2</dim></port></output></layer>
  <layer id="3" name="sum" type="Add" version="opset1">
    <input><port id="0"/><port id="1"/></input><output><port id="2" names="y"/></output></layer>
  <layer id="4" name="write" type="Assign" version="opset3"><data variable_id="total"/>
    <input><port id="0"/></input></layer>
  <layer id="5" name="result" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges>
  <edge from-layer="1" from-port="0" to-layer="2" to-port="0"/>
  <edge from-layer="2" from-port="1" to-layer="3" to-port="0"/>
  <edge from-layer="0" from-port="0" to-layer="3" to-port="1"/>
  <edge from-layer="3" from-port="2" to-layer="4" to-port="0"/>
  <edge from-layer="3" from-port="2" to-layer="5" to-port="0"/>
</edges></net>)";

TEST(Ir, VariablesLastUntilTheyAreSetOrReset) {
  const Tensor weights = make_tensor<float>({3}, {0, 10, 20});
  InferRequest request =
      Core().compile_model(kRunningTotalIr, weights, "CPU").create_infer_request();
  request.set_tensor("x", make_tensor<float>({2}, {1, 2}));
  const auto next = [&] {
    request.start_async();
    request.wait();
    return to_vector<float>(request.get_tensor("y"));
  };
  VariableState total = request.query_state().at(0);

  EXPECT_EQ(total.get_name(), "total");
  EXPECT_THAT(next(), ElementsAre(11, 22));
  EXPECT_THAT(next(), ElementsAre(12, 24));
  EXPECT_THAT(to_vector<float>(total.get_state()), ElementsAre(12, 24));
  total.set_state(make_tensor<float>({2}, {-1, 5}));
  EXPECT_THAT(next(), ElementsAre(0, 7));
  request.reset_state();
  EXPECT_THAT(next(), ElementsAre(11, 22));
}

}  // namespace
}  // namespace ferrule::testing
