// What an export keeps of a model that only a ModelBuilder can make, and its streams.
#include <gmock/gmock.h>

#include <sstream>

#include "base/tensor_access.hpp"
#include "errors.hpp"
#include "ferrule/ferrule.hpp"

namespace ferrule {
namespace {

ModelBuilder scaling_model(float factor) {
  return {.inputs = {Port("x", element::f32, {1})},
          .outputs = {Port("y", element::f32, {1})},
          .weights = {{"factor", make_tensor<float>({1}, {factor})}},
          .nodes = {{"Mul", {"x", "factor"}, {"y"}}}};
}

std::string export_of(const ModelBuilder& builder) {
  std::ostringstream stream;
  Core().compile_model(builder.build(), "CPU").export_model(stream);
  return stream.str();
}

ModelBuilder after_export(const ModelBuilder& builder) {
  return Core().read_model(export_of(builder), Tensor())->get_definition();
}

float factor_of(const CompiledModel& compiled) {
  InferRequest request = compiled.create_infer_request();
  request.set_input_tensor(make_tensor<float>({1}, {1}));
  request.infer();
  return *request.get_output_tensor().data<float>();
}

TEST(Export, SeveralCanShareAStream) {
  std::istringstream stream(export_of(scaling_model(2)) + export_of(scaling_model(3)) + "rest");
  const Core core;
  EXPECT_EQ(factor_of(core.import_model(stream, "CPU")), 2);
  const CompiledModel second = core.import_model(stream, "CPU", enable_profiling(true));
  EXPECT_EQ(factor_of(second), 3);
  EXPECT_TRUE(second.get_property(enable_profiling));
  EXPECT_EQ(std::string(std::istreambuf_iterator(stream), {}), "rest");
}

TEST(Export, AStreamThatFailsIsAnError) {
  std::istringstream cut(export_of(scaling_model(2)).substr(0, 2000));
  EXPECT_ERROR(Core().import_model(cut, "CPU"), "truncated");
  std::ostream nowhere(nullptr);
  const CompiledModel compiled = Core().compile_model(scaling_model(2).build(), "CPU");
  EXPECT_ERROR(compiled.export_model(nowhere), "writing to the stream failed");
}

TEST(Export, KeepsTextThatIsNotUnicode) {
  const std::string odd("\xff%41\0\"", 6);
  ModelBuilder builder = scaling_model(2);
  builder.metadata = {odd, "description", "producer", 7, {{"ai.onnx", 17}}, {{odd, odd}}};
  builder.metadata.rt_info = {{odd, AnyMap{{"a", 1}, {"b", true}, {"c", std::vector{odd}}}}};
  builder.inputs = {Port(odd, element::f32, {Dimension(odd), Dimension(2, -1), 0}, {},
                         {{odd + "2"}, "N?C", odd})};
  builder.nodes = {{"Mul", {odd, "factor"}, {"y"}, {}, odd}};

  const ModelBuilder copy = after_export(builder);
  const auto fields = [](const ModelBuilder& model) {
    const auto& [name, description, producer, version, opsets, properties, rt_info] =
        model.metadata;
    const Port& input = model.inputs.front();
    return std::tuple(name, description, producer, version, opsets, properties, rt_info,
                      input.get_names(), input.get_partial_shape().to_string(),
                      input.get_layout().to_string(), input.get_labels().node, model.nodes[0].name);
  };
  EXPECT_TRUE(fields(copy) == fields(builder));
}

TEST(Export, KeepsEmptyAttributesAndAnyLayoutOfWeights) {
  ModelBuilder builder = scaling_model(2);
  const Tensor large(element::u8, {1 << 20});
  std::fill_n(large.data<uint8_t>(), large.get_size(), 7);
  builder.weights["large"] = builder.weights["tied"] = large;
  builder.weights["strided"] = with_view(make_tensor<float>({4}, {1, 2, 3, 4}), {{2, 2}, {1, 2}});
  builder.weights["empty"] = Tensor(element::f32, {0, 3});
  builder.weights["levels"] = Tensor(element::nf4, {5}, large.data());
  const std::map<std::string, Attribute, std::less<>> attributes{
      {"int", int64_t{0}},
      {"float", 0.0F},
      {"string", ""},
      {"ints", std::vector<int64_t>()},
      {"unknown", Tensor()},
      {"floats", std::vector<float>()},
      {"strings", std::vector<std::string>{""}}};
  builder.nodes.push_back({"Unused", {}, {"unused"}, attributes, "", "com.example"});

  const ModelBuilder copy = after_export(builder);
  EXPECT_LT(export_of(builder).size(), large.get_size() * 3 / 2);
  EXPECT_THAT(to_vector<float>(copy.weights.at("strided")), testing::ElementsAre(1, 3, 2, 4));
  for (const auto& [name, weight] : builder.weights) {
    EXPECT_EQ(copy.weights.at(name).get_element_type(), weight.get_element_type());
    EXPECT_EQ(copy.weights.at(name).get_shape(), weight.get_shape());
    EXPECT_TRUE(to_vector<float>(copy.weights.at(name)) == to_vector<float>(weight)) << name;
  }
  EXPECT_EQ(copy.nodes[1].domain, "com.example");
  for (const auto& [name, value] : attributes)
    EXPECT_EQ(copy.nodes[1].attributes.at(name).index(), value.index()) << name;
}

}  // namespace
}  // namespace ferrule
