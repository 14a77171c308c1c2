#include "formats/onnx/operators/generation.hpp"

#include <bit>
#include <limits>
#include <random>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/generation.hpp"
#include "ops/scanning.hpp"

namespace ferrule::onnx {
namespace {

using Distribution = ops::Random::Distribution;

Tensor value_of_constant(NodeContext& node) {
  if (const auto tensor = node.find<Tensor>("value")) return *tensor;
  if (const auto tensor = node.find<Tensor>("sparse_value")) return *tensor;  // dense by now
  if (const auto number = node.find<float>("value_float")) return make_tensor<float>({}, {*number});
  if (const auto number = node.find<int64_t>("value_int")) {
    return make_tensor<int64_t>({}, {*number});
  }
  if (const auto list = node.find<Reals>("value_floats")) {
    return make_tensor({std::ssize(*list)}, *list);
  }
  if (const auto list = node.find<Integers>("value_ints")) {
    return make_tensor({std::ssize(*list)}, *list);
  }
  if (const auto text = node.find<std::string>("value_string")) {
    return Tensor::of_strings({}, {*text});
  }
  if (const auto list = node.find<Strings>("value_strings")) {
    return Tensor::of_strings({std::ssize(*list)}, *list);
  }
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

element::Type dtype_of(NodeContext& node, element::Type otherwise) {
  const auto code = node.find<int64_t>("dtype");
  return code ? element_type(*code) : otherwise;
}

// In f64 if `type` is that, and otherwise in f32.
Value standard_random(NodeContext& node, Distribution distribution, Value shape,
                      element::Type type) {
  // It is read as an operand because it is a real in some operators and an integer in others.
  const Value seed = node.optional_operand(0, "seed", std::numeric_limits<int64_t>::max());
  const std::optional<double> number = seed ? scalar_of(seed) : std::nullopt;
  require(!seed || number, "the seed must be one number");
  const uint64_t bits = number ? std::bit_cast<uint64_t>(*number) : std::random_device()();
  // The upper half keeps apart the sequences of seeds that two nodes count through.
  const ops::Random op{distribution, type == element::f64 ? type : element::f32,
                       std::make_shared<std::atomic<uint64_t>>(bits ^ (bits << 32))};
  return node.graph().add(op, {shape});
}

Values draw(NodeContext& node, Distribution distribution, Value shape, element::Type type) {
  type = dtype_of(node, type);
  require(element::is_real(type), "random numbers cannot be {}", type);
  const Value standard = standard_random(node, distribution, shape, type);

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

Values lower_bernoulli(NodeContext& node) {
  const Value chance = node.input(0), drawn = uniform_like(node, chance);
  return {cast(less(drawn, cast(chance, drawn.type())), dtype_of(node, chance.type()))};
}

// The class is the number of bounds between classes that a uniform number has passed.
Values lower_multinomial(NodeContext& node) {
  Graph& graph = node.graph();
  const Value logits = cast(node.input(0), element::f64);
  const int64_t count = node.integer("sample_size", 1);
  const element::Type type = dtype_of(node, element::i32);
  require(logits.rank() == 2 && logits.shape()[1] != 0,
          "expected a matrix with a column for each class, found {}", logits.shape());
  require(count > 0, "the sample_size must be positive, not {}", count);
  require(type == element::i32 || type == element::i64, "classes cannot be {}", type);

  const Value chances = softmax(logits, 1);
  const Value bounds =
      graph.add(ops::RunningTotal{ops::RunningTotal::Kind::sum, 1}, {slice(chances, 1, 0, -1)});
  const Value shape = concat({length_of(logits, 0), integers(graph, {count, 1})}, 0);
  const Value drawn = standard_random(node, Distribution::uniform, shape, element::f64);
  const Value is_passed = less_equal(unsqueeze(bounds, {1}), drawn);
  return {squeeze(reduce(ReduceKind::sum, cast(is_passed, type), {2}), {2})};
}

Values lower_eye_like(NodeContext& node) {
  const Value x = node.input(0);
  require(x.rank() == 2, "expected a matrix, found {}", x.shape());
  const Value chosen = integers(node.graph(), {node.integer("k", 0)});
  return {cast(equal(diagonals_of(x), chosen), dtype_of(node, x.type()))};
}

constexpr Lowering kGeneratingTable[] = {
    {"Bernoulli", lower_bernoulli, Halves::kept},
    {"Constant", lower_constant},
    {"ConstantOfShape", lower_constant_of_shape},
    {"EyeLike", lower_eye_like, Halves::kept},
    {"Multinomial", lower_multinomial, Halves::kept},
    {"RandomNormal", random<Distribution::normal>},
    {"RandomNormalLike", random_like<Distribution::normal>, Halves::kept},
    {"RandomUniform", random<Distribution::uniform>},
    {"RandomUniformLike", random_like<Distribution::uniform>, Halves::kept},
    {"Range", lower_range},
};

}  // namespace

Value uniform_like(NodeContext& node, Value x) {
  return standard_random(node, Distribution::uniform, shape_of(x), x.type());
}

extern constexpr Family kGeneratingOperators = kGeneratingTable;

}  // namespace ferrule::onnx
