#include "ops/generation.hpp"

#include <bit>
#include <random>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

using Distribution = ops::Random::Distribution;

Tensor value_of_constant(NodeContext& node) {
  if (const auto tensor = node.find<Tensor>("value")) return *tensor;
  if (const auto number = node.find<float>("value_float")) return make_tensor<float>({}, {*number});
  if (const auto number = node.find<int64_t>("value_int"))
    return make_tensor<int64_t>({}, {*number});
  if (const auto list = node.find<std::vector<float>>("value_floats")) {
    return make_tensor({std::ssize(*list)}, *list);
  }
  if (const auto list = node.find<Integers>("value_ints")) {
    return make_tensor({std::ssize(*list)}, *list);
  }
  node.require_all_read();  // names a sparse or string value
  fail("it has no value");
}

Values lower_constant(NodeContext& node) {
  return {node.graph().add_constant(value_of_constant(node))};
}

Values lower_constant_of_shape(NodeContext& node) {
  const Tensor value = node.find<Tensor>("value").value_or(make_tensor<float>({}, {0}));
  return {expand(as_scalar(node.graph().add_constant(value)), node.input(0))};
}

Values lower_range(NodeContext& node) {
  node.ignore({"stash_type"});  // the elements are computed in double
  return {node.graph().add(ops::Range{}, {as_scalar(node.input(0)), as_scalar(node.input(1)),
                                          as_scalar(node.input(2))})};
}

Values draw(NodeContext& node, Distribution distribution, Value shape, element::Type type) {
  if (const auto code = node.find<int64_t>("dtype")) type = element_type(*code);
  require(element::is_real(type), "random numbers cannot be {}", type);
  const std::optional<float> seed = node.find<float>("seed");
  // The upper half keeps apart the sequences of seeds that two nodes count through.
  const uint64_t stream = seed ? std::bit_cast<uint32_t>(*seed) : std::random_device()();
  const ops::Random op{distribution, type == element::f64 ? type : element::f32,
                       std::make_shared<std::atomic<uint64_t>>(stream << 32)};
  const Value standard = node.graph().add(op, {shape});

  const bool is_normal = distribution == Distribution::normal;
  const double origin = node.real(is_normal ? "mean" : "low", 0);
  const double spread = is_normal ? node.real("scale", 1) : node.real("high", 1) - origin;
  return {cast(shifted(scaled(standard, spread), origin), type)};
}

template <Distribution Kind>
Values random(NodeContext& node) {
  return draw(node, Kind, integers(node.graph(), node.get<Integers>("shape")), element::f32);
}

template <Distribution Kind>
Values random_like(NodeContext& node) {
  return draw(node, Kind, shape_of(node.input(0)), node.input(0).type());
}

constexpr Lowering kTable[] = {
    {"Constant", lower_constant},
    {"ConstantOfShape", lower_constant_of_shape},
    {"RandomNormal", random<Distribution::normal>},
    {"RandomNormalLike", random_like<Distribution::normal>, Halves::kept},
    {"RandomUniform", random<Distribution::uniform>},
    {"RandomUniformLike", random_like<Distribution::uniform>, Halves::kept},
    {"Range", lower_range},
};

}  // namespace

extern constexpr Family kGeneratingOperators = kTable;

}  // namespace ferrule::onnx
