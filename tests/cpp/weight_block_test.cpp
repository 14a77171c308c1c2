#include "base/weights/weight_block.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "base/bytes.hpp"
#include "base/weights/weight_loader.hpp"
#include "devices/cpu/hardware.hpp"
#include "dice.hpp"
#include "small_models.hpp"

namespace ferrule::testing {
namespace {

using Ints = std::vector<int64_t>;

Tensor gaussian(Dice& dice, const Shape& shape, element::Type type = element::f32) {
  Floats elements(element_count(shape));
  for (float& x : elements) x = std::normal_distribution<float>(0, 0.1F)(dice.engine());
  return convert(make_tensor(shape, elements), type);
}

Tensor codes_of_type(Dice& dice, const Shape& shape, element::Type type, int64_t most = 255) {
  Tensor codes(type, shape);
  for (uint8_t& code : std::span(static_cast<uint8_t*>(codes.data()), codes.get_size()))
    code = static_cast<uint8_t>(dice.between(0, most));
  return codes;
}

Tensor as_loaded(const Tensor& given) {
  WeightLoader loader;
  const Bytes bytes = bytes_of(given);
  Tensor loaded = loader.add(given.get_element_type(), given.get_shape(), bytes, bytes);
  loader.finish();
  return loaded;
}

bool has_stand_in(const Tensor& weight) {
  return WeightBlock::of(weight)->record().stand_in.has_value();
}

/// From "x" and the weight "w" to "y".
struct WeightedLayer {
  std::string name;
  Tensor x;
  Tensor w;
  std::vector<OnnxNode> nodes;
  Tensor scales = {};

  ModelBuilder with(const Tensor& weight) const {
    ModelBuilder builder{.metadata = {.opsets = {{"ai.onnx", 21}, {"com.microsoft", 1}}}};
    builder.inputs = {{"x", x.get_element_type(), x.get_shape()}};
    builder.outputs = {{"y", element::f32, PartialShape::dynamic()}};
    builder.weights = {{"w", weight}};
    if (scales) builder.weights["s"] = scales;
    builder.nodes = nodes;
    return builder;
  }

  Tensor run(const CompiledModel& compiled) const {
    InferRequest request = compiled.create_infer_request();
    request.set_input_tensor(x);
    request.infer();
    return clone(request.get_output_tensor(0));
  }
};

WeightedLayer product_layer(Dice& dice) {
  return {"MatMul",
          gaussian(dice, {9, 803}),
          gaussian(dice, {803, 101}),
          {{"MatMul", {"x", "w"}, {"y"}}}};
}

std::vector<WeightedLayer> layers_with_stand_ins(Dice& dice) {
  using enum element::Type;
  const OnnxNode decoded_product{"MatMul", {"x", "d"}, {"y"}};
  const OnnxNode widened{"Cast", {"w"}, {"d"}, {{"to", int64_t{1}}}};
  return {
      product_layer(dice),
      {"Gemm",
       gaussian(dice, {9, 300}),
       gaussian(dice, {101, 300}),
       {{"Gemm", {"x", "w"}, {"y"}, {{"transB", int64_t{1}}}}}},
      {"batches",
       gaussian(dice, {3, 9, 90}),
       gaussian(dice, {3, 90, 71}),
       {{"MatMul", {"x", "w"}, {"y"}}}},
      {"Conv",
       gaussian(dice, {1, 70, 12, 12}),
       gaussian(dice, {75, 70, 3, 3}),
       {{"Conv", {"x", "w"}, {"y"}, {{"strides", Ints{2, 2}}}}}},
      {"groups",
       gaussian(dice, {1, 140, 5, 5}),
       gaussian(dice, {74, 70, 2, 2}),
       {{"Conv", {"x", "w"}, {"y"}, {{"group", int64_t{2}}}}}},
      {"depthwise",
       gaussian(dice, {1, 403, 8, 8}),
       gaussian(dice, {403, 1, 7, 7}),
       {{"Conv", {"x", "w"}, {"y"}, {{"group", int64_t{403}}}}}},
      {"u8 product",
       codes_of_type(dice, {9, 803}, u8),
       codes_of_type(dice, {803, 101}, u8),
       {{"MatMulInteger", {"x", "w"}, {"y"}}}},
      {"i8 Conv",
       codes_of_type(dice, {1, 101, 5, 5}, u8),
       codes_of_type(dice, {75, 101, 3, 3}, i8),
       {{"ConvInteger", {"x", "w"}, {"y"}}}},
      {"f16",
       gaussian(dice, {1, 403}),
       gaussian(dice, {403, 101}, f16),
       {widened, decoded_product}},
      {"f32 of bf16",
       gaussian(dice, {1, 803}),
       convert(gaussian(dice, {803, 101}, bf16), f32),
       {{"MatMul", {"x", "w"}, {"y"}}}},
      {"f32 of f16",
       gaussian(dice, {1, 803}),
       convert(gaussian(dice, {803, 101}, f16), f32),
       {{"MatMul", {"x", "w"}, {"y"}}}},
      {"i8 columns",
       gaussian(dice, {1, 803}),
       codes_of_type(dice, {803, 101}, i8),
       {{"DequantizeLinear", {"w", "s"}, {"d"}}, decoded_product},
       gaussian(dice, {101})},
      {"i4 blocks",
       gaussian(dice, {1, 803}),
       codes_of_type(dice, {803, 101}, i4, 15),
       {{"DequantizeLinear",
         {"w", "s"},
         {"d"},
         {{"axis", int64_t{0}}, {"block_size", int64_t{32}}}},
        decoded_product},
       gaussian(dice, {26, 101})},
      {"MatMulNBits",
       gaussian(dice, {9, 1344}),
       codes_of_type(dice, {101, 42, 16}, u8),
       {{.op_type = "MatMulNBits",
         .inputs = {"x", "w", "s"},
         .outputs = {"y"},
         .attributes = {{"K", int64_t{1344}}, {"N", int64_t{101}}, {"block_size", int64_t{32}}},
         .domain = "com.microsoft"}},
       gaussian(dice, {101, 42})},
  };
}

TEST(WeightBlocks, PackedFormsGiveTheirWeightsBackBitForBit) {
  Dice dice(1);
  for (const WeightedLayer& layer : layers_with_stand_ins(dice)) {
    for (const cpu::InstructionSet& set : cpu::available_instruction_sets()) {
      SCOPED_TRACE(layer.name + " on " + std::string(set.name));
      const AnyMap config{{"CPU_INSTRUCTION_SET", std::string(set.name)}};
      const Tensor weight = as_loaded(layer.w);
      EXPECT_TRUE(have_same_bits(layer.run(compile(layer.with(weight), config)),
                                 layer.run(compile(layer.with(layer.w), config))));
      EXPECT_TRUE(has_stand_in(weight));
      EXPECT_TRUE(have_same_bits(on_loan(weight), layer.w));
      EXPECT_TRUE(has_stand_in(weight));
      EXPECT_TRUE(have_same_bits(weight, layer.w));
      EXPECT_FALSE(has_stand_in(weight));
    }
  }
}

TEST(WeightBlocks, WeightsThatScalingWouldChangeComeBackToo) {
  Dice dice(2);
  const float least = std::numeric_limits<float>::denorm_min();
  for (const float odd : {least, 3 * least, -0.0F, 1e-38F, 1e11F, 1e30F, INFINITY, NAN}) {
    for (const int64_t count : {1, 101}) {  // one, or a whole channel
      const WeightedLayer layer = product_layer(dice);
      std::fill_n(layer.w.data<float>() + 101, count, odd);
      const Tensor weight = as_loaded(layer.w);
      layer.run(compile(layer.with(weight)));
      EXPECT_TRUE(have_same_bits(weight, layer.w)) << count << " of " << odd;
    }
  }
}

TEST(WeightBlocks, AnInfinityFindsTheWeightsThatWereGivenUp) {
  Dice dice(3);
  const WeightedLayer layer = product_layer(dice);
  layer.x.data<float>()[5] = INFINITY;
  EXPECT_TRUE(have_same_bits(layer.run(compile(layer.with(as_loaded(layer.w)))),
                             layer.run(compile(layer.with(layer.w)))));
}

TEST(WeightBlocks, AWeightThatIsAlsoReadAsItIsStays) {
  Dice dice(4);
  WeightedLayer layer = product_layer(dice);
  layer.nodes = {
      {"MatMul", {"x", "w"}, {"p"}}, {"ReduceMax", {"p"}, {"most"}}, {"Mul", {"w", "most"}, {"y"}}};
  const Tensor weight = as_loaded(layer.w);
  EXPECT_TRUE(have_same_bits(layer.run(compile(layer.with(weight))),
                             layer.run(compile(layer.with(layer.w)))));
  EXPECT_FALSE(has_stand_in(weight));
}

TEST(WeightBlocks, ProgramsOfOneModelShareTheirForms) {
  Dice dice(5);
  const WeightedLayer layer = product_layer(dice);
  const std::shared_ptr<Model> model = layer.with(as_loaded(layer.w)).build();
  const Tensor first = layer.run(Core().compile_model(model, "CPU"));
  const int64_t forms = WeightBlock::forms_added();
  EXPECT_TRUE(have_same_bits(layer.run(Core().compile_model(model, "CPU")), first));
  EXPECT_EQ(WeightBlock::forms_added(), forms);
}

TEST(WeightBlocks, ThreadsPackOneModelInEveryArithmeticAtOnce) {
  Dice dice(6);
  const WeightedLayer layer = product_layer(dice);
  const std::shared_ptr<Model> model = layer.with(as_loaded(layer.w)).build();
  std::vector<std::jthread> threads;
  for (const cpu::InstructionSet& set : cpu::available_instruction_sets()) {
    for (const char* mode : {"ACCURACY", "PERFORMANCE"}) {
      const AnyMap config{{"CPU_INSTRUCTION_SET", std::string(set.name)},
                          {"EXECUTION_MODE_HINT", mode}};
      threads.emplace_back([&, config, expected = layer.run(compile(layer.with(layer.w), config))] {
        for (int round = 0; round < 3; ++round)
          EXPECT_TRUE(
              have_same_bits(layer.run(Core().compile_model(model, "CPU", config)), expected));
      });
    }
  }
}

TEST(WeightBlocks, ABuilderHandsOverOnlyTheWeightsThatNobodyElseHolds) {
  Dice dice(7);
  const WeightedLayer layer = product_layer(dice);
  const Tensor expected = layer.run(compile(layer.with(layer.w)));
  for (const bool is_shared : {false, true}) {
    ModelBuilder builder = layer.with(is_shared ? layer.w : clone(layer.w));
    const int64_t forms = WeightBlock::forms_added();
    const CompiledModel compiled = Core().compile_model(std::move(builder).build(), "CPU");
    EXPECT_TRUE(have_same_bits(layer.run(compiled), expected));
    EXPECT_EQ(WeightBlock::forms_added() - forms, is_shared ? 0 : 1);
  }
}

TEST(WeightSummary, FindsWhatDecidesThePacking) {
  const auto of = [](const Floats& elements) {
    return WeightSummary::of(element::f32, std::as_bytes(std::span(elements)));
  };
  EXPECT_EQ(of({0, -0.0F, 1, 2, 0}).zeros, 3);
  EXPECT_FALSE(of({1, 1e12F}).has_huge);
  for (const float huge : {0x1p40F, -INFINITY, NAN}) EXPECT_TRUE(of({1, 2, 3, 4, huge}).has_huge);
  EXPECT_TRUE(of({1, 0x1.02p-100F}).fits_bf16);
  EXPECT_FALSE(of({1, 0x1.01p0F}).fits_bf16);
  EXPECT_TRUE(of({0x1.004p0F, 65504, -0x3p-24F}).fits_f16);
  for (const float stray : {0x1.002p0F, 65536.0F, 0x3p-25F})
    EXPECT_FALSE(of({0x1.004p0F, stray}).fits_f16) << stray;
}

}  // namespace
}  // namespace ferrule::testing
