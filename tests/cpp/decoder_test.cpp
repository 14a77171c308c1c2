// Rotary embedding and shared heads in the exporters' spellings, and caches that are fed back.
#include <gmock/gmock.h>

#include "ops/attention.hpp"
#include "ops/views.hpp"
#include "passes/optimize.hpp"
#include "small_models.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::Not;

Value negated(Value x) { return apply(ops::Unary::Kind::negate, x); }

/// Heads, their two parts, and the ways to join such parts.
struct Turning {
  Trial& trial;
  bool interleaves = trial.one_in(2);
  int64_t half = trial.between(1, 40), tokens = trial.between(1, 9);
  Shape shape{trial.between(1, 2), trial.between(1, 5), tokens, 2 * half};
  Value x = trial.data(shape);
  Value first = part(0), second = part(1);

  Value part(int64_t index) const {
    if (!interleaves) return slice(x, 3, index * half, (index + 1) * half);
    Graph& graph = trial.graph();
    return graph.add(ops::Slice{{3}}, {x, integers(graph, {index}), integers(graph, {2 * half}),
                                       integers(graph, {2})});
  }
  Value join(Value a, Value b) const {
    if (!interleaves) return concat({a, b}, 3);
    return reshape(concat({unsqueeze(a, {4}), unsqueeze(b, {4})}, 4), shape_of(x));
  }
  Value angles(int64_t count) const { return trial.weight({tokens, count}); }
};

TEST(Rotary, IsFoundOnWholeRows) {
  for_each_seed(40, [](Trial& trial) {
    const Turning t{trial};
    const Value partners =
        trial.one_in(2) ? t.join(negated(t.second), t.first) : t.join(t.second, t.first);
    const Value own = t.x * t.angles(2 * t.half), other = t.angles(2 * t.half) * partners;
    EXPECT_EQ(trial.check({trial.pick({own + other, other + own, own - other})}), Names{"rotary"});
  });
}

TEST(Rotary, IsFoundInHalves) {
  for_each_seed(40, [](Trial& trial) {
    const Turning t{trial};
    const Value cos = t.angles(t.half), sin = t.angles(t.half);
    const Value y = t.join(t.first * cos - t.second * sin, sin * t.first + t.second * cos);
    EXPECT_EQ(trial.check({y}), Names{"rotary"});
  });
}

TEST(Rotary, IsNotFoundWhereFeaturesPairOtherwise) {
  for_each_seed(20, [](Trial& trial) {
    const Turning t{trial, false, trial.between(2, 9), 2};
    const Value shifted = concat({slice(t.x, 3, 1, 2 * t.half), slice(t.x, 3, 0, 1)}, 3);
    const Value other_rows = concat({slice(t.x, 2, 1, 2), slice(t.x, 2, 0, 1)}, 2);
    const Value partners = trial.pick({shifted, other_rows, t.join(t.first, t.first)});
    EXPECT_THAT(trial.check({t.x * t.angles(2 * t.half) + partners * t.angles(2 * t.half)}),
                Not(Contains("rotary")));
  });
}

TEST(SharedHeads, AreNotRepeated) {
  for_each_seed(40, [](Trial& trial) {
    const int64_t batch = trial.between(1, 2), shared = trial.between(1, 3);
    const int64_t copies = trial.between(2, 4), heads = shared * copies, depth = 16;
    const int64_t tokens = trial.pick({1, 3, 9}), past = trial.between(2, 200);
    Graph& graph = trial.graph();
    const auto cache = [&] {
      return concat({trial.input(trial.random({batch, shared, past, depth})),
                     trial.data({batch, shared, tokens, depth})},
                    2);
    };
    const auto repeated = [&](Value x) {
      const Value apart = expand(unsqueeze(x, {2}), integers(graph, {copies, 1, 1}));
      return reshape(
          apart, concat({lengths_of(x, 0, 1), integers(graph, {heads}), lengths_of(x, 2, 4)}, 0));
    };
    const Value keys = cache(), values = cache();
    const Value mask = trial.data({1, trial.pick<int64_t>({1, heads}), tokens, past + tokens});
    const Value y = graph.add(ops::Attention{0.25F},
                              {trial.data({batch, heads, tokens, depth}),
                               transpose(repeated(keys), {0, 1, 3, 2}), repeated(values), mask});
    EXPECT_EQ(trial.check({y, keys, values}), Names{tokens <= 4 ? "decoding" : "attention"});
    const auto optimized = optimize(graph);
    for (const Node& node : optimized->nodes()) EXPECT_NE(node.op.name(), "Expand");
  });
}

/// present = past and new, along the last of two rows.
InferRequest appender() {
  ModelBuilder builder;
  builder.inputs = {{"past", element::f32, {2, Dimension()}}, {"new", element::f32, {2, 1}}};
  builder.outputs = {{"present", element::f32, PartialShape::dynamic()}};
  builder.nodes = {{.op_type = "Concat",
                    .inputs = {"past", "new"},
                    .outputs = {"present"},
                    .attributes = {{"axis", int64_t{1}}}}};
  return compile(builder).create_infer_request();
}

Tensor append(InferRequest& request, const Tensor& past, float entry) {
  request.set_tensor("past", past);
  request.set_tensor("new", make_tensor<float>({2, 1}, {entry, -entry}));
  request.infer();
  return request.get_tensor("present");
}

TEST(KvCache, GrowsInPlaceAndLeavesEarlierResults) {
  InferRequest request = appender();
  const Tensor one = append(request, Tensor(element::f32, {2, 0}), 1);
  const Tensor two = append(request, one, 2), three = append(request, two, 3);
  const Tensor other = append(request, two, 4);
  const Tensor anew = append(request, Tensor(element::f32, {2, 0}), 5);
  EXPECT_FALSE(is_growing_cache(one));
  EXPECT_TRUE(is_growing_cache(two));
  EXPECT_EQ(three.data(), two.data());
  EXPECT_EQ(to_vector<float>(one), (Floats{1, -1}));
  EXPECT_EQ(to_vector<float>(two), (Floats{1, 2, -1, -2}));
  EXPECT_EQ(to_vector<float>(three), (Floats{1, 2, 3, -1, -2, -3}));
  EXPECT_EQ(to_vector<float>(other), (Floats{1, 2, 4, -1, -2, -4}));
  EXPECT_EQ(to_vector<float>(anew), (Floats{5, -5}));
}

TEST(KvCache, IsCopiedIntoWhatAnAllocatorGives) {
  InferRequest request = appender();
  const Tensor two = append(request, append(request, Tensor(element::f32, {2, 0}), 1), 2);
  request.set_output_allocator(
      [](size_t, element::Type type, const Shape& shape) { return Tensor(type, shape); });
  const Tensor three = append(request, two, 3), four = append(request, three, 4);
  EXPECT_TRUE(three.is_continuous());
  EXPECT_EQ(to_vector<float>(three), (Floats{1, 2, 3, -1, -2, -3}));
  EXPECT_EQ(to_vector<float>(four), (Floats{1, 2, 3, 4, -1, -2, -3, -4}));
}

}  // namespace
}  // namespace ferrule::testing
