// Elementwise chains, reductions, lookups, pools and copies, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "ops/assembly.hpp"
#include "ops/indexing.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/scanning.hpp"
#include "ops/sorting.hpp"
#include "ops/spread.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using Kind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;

// Every scale of float, a fine sweep of where activations bend, and the special
// values.
Tensor all_kinds_of_float(bool with_infinities) {
  std::vector<float> values{0.0F, -0.0F, NAN, 0.5F, 1.5F, 2.5F, -2.5F};
  if (with_infinities) values.insert(values.end(), {INFINITY, -INFINITY});
  for (int step = -3700; step <= 3800; ++step) {
    const auto size = static_cast<float>(std::pow(10, step / 100.0));
    values.insert(values.end(), {size, -size, static_cast<float>(step) / 400});
  }
  return make_tensor({std::ssize(values)}, values);
}

Shape with_a_long_axis(Trial& trial, int64_t rank) {
  Shape shape = trial.shape(rank, 6);
  shape[trial.between(0, rank - 1)] = trial.between(1, trial.pick({40, 1200}));
  return shape;
}

// The same shape, or one that broadcasts to it.
Shape broadcasting_to(Trial& trial, const Shape& shape) {
  Shape own(shape.begin() + (trial.one_in(3) ? trial.between(0, std::ssize(shape)) : 0),
            shape.end());
  for (int64_t& length : own) length = trial.one_in(4) ? 1 : length;
  return own;
}

Axes some_axes(Trial& trial, size_t rank) {
  Axes axes = trial.permutation(rank);
  axes.resize(trial.between(1, std::ssize(axes)));
  return axes;
}

// In an odd layout, from -length to length - 1.
Value indices(Trial& trial, const Shape& shape, int64_t length) {
  const Value reals = trial.data(shape, static_cast<float>(length) - 0.01F);
  return cast(apply(Kind::floor, reals), element::i64);
}

// With many ties, and sometimes a NaN.
Value whole_numbers(Trial& trial, const Shape& shape) {
  if (!trial.one_in(4)) return apply(Kind::floor, trial.data(shape, trial.pick({3.0F, 100.0F})));
  const Tensor elements = trial.random(shape);
  elements.data<float>()[trial.between(0, element_count(shape) - 1)] = NAN;
  return trial.input(elements);
}

auto ran_without_reference(const char* kernel) {
  return ::testing::AllOf(::testing::Contains(kernel),
                          ::testing::Not(::testing::Contains("reference")));
}

TEST(Unary, IsWithinAFewRoundingsOfEachResult) {
  for (const ops::Unary op : std::initializer_list<ops::Unary>{{Kind::abs},
                                                               {Kind::negate},
                                                               {Kind::atan},
                                                               {Kind::clip, -1, 6},
                                                               ops::kRelu,
                                                               {Kind::ceil},
                                                               {Kind::floor},
                                                               {Kind::round},
                                                               {Kind::sqrt},
                                                               {Kind::erf},
                                                               {Kind::exp},
                                                               {Kind::tanh},
                                                               {Kind::log},
                                                               {Kind::sin},
                                                               {Kind::cos},
                                                               {Kind::softplus},
                                                               {Kind::elu, 1.5F},
                                                               {Kind::leaky_relu, 0.1F}}) {
    SCOPED_TRACE(static_cast<int>(op.kind));
    Trial trial(0);
    EXPECT_EQ(trial.check_each(apply(op, trial.input(all_kinds_of_float(true))), 6e-7, 1e-37),
              Names{"chain"});
  }
}

TEST(Unary, GatesAreWithinAFewRoundingsOfOne) {
  for (const ops::Unary op : std::initializer_list<ops::Unary>{{Kind::sigmoid},
                                                               {Kind::silu},
                                                               {Kind::gelu},
                                                               {Kind::gelu_tanh},
                                                               {Kind::hard_sigmoid, 0.2F, 0.5F},
                                                               {Kind::hard_swish}}) {
    SCOPED_TRACE(static_cast<int>(op.kind));
    Trial trial(0);
    // At minus infinity the formula of GELU gives NaN, and the kernel its limit, zero.
    const Value x = trial.input(all_kinds_of_float(op.kind != Kind::gelu));
    EXPECT_EQ(trial.check_each(apply(op, x), 6e-7, 1), Names{"chain"});
  }
}

TEST(Binary, IsExact) {
  using enum BinaryKind;
  for (const BinaryKind kind : {add, subtract, multiply, divide, min, max}) {
    Trial trial(0);
    const std::vector<float> values{0, 1, -3.5F, 1e30F, 1e-30F, INFINITY, -INFINITY, NAN, 0.1F};
    const Value y = apply(kind, trial.input(make_tensor({9, 1}, values)),
                          trial.input(make_tensor({9}, values)));
    EXPECT_EQ(trial.check_each(y, 0, 0), Names{"chain"});
  }
}

TEST(Chain, MatchesOnAnyExpressionAndBroadcast) {
  for_each_seed(250, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const auto leaf = [&] {
      const Shape own = broadcasting_to(trial, shape);
      return trial.one_in(4) ? trial.weight(own) : trial.data(own);
    };
    Values values{trial.data(shape)};
    const auto earlier = [&] { return values[trial.between(0, std::ssize(values) - 1)]; };
    for (int64_t count = trial.between(1, 20); count > 0; --count) {
      using enum BinaryKind;
      Value a = trial.one_in(4) ? earlier() : values.back();
      Value b = trial.one_in(3) ? earlier() : leaf();
      if (trial.one_in(2)) std::swap(a, b);
      const Value next =
          trial.one_in(4) ? apply(trial.pick({Kind::abs, Kind::negate, Kind::floor}), values.back())
                          : apply(trial.pick({add, subtract, multiply, min, max}), a, b);
      values.push_back(next);
    }
    EXPECT_EQ(trial.check({values.back() + values.front(), earlier()}, 0), Names{"chain"});
  });
}

TEST(Softmax, MatchesAlongAnyAxis) {
  for_each_seed(100, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Value x = trial.data(shape, trial.pick({1.0F, 20.0F, 1e4F}));
    EXPECT_EQ(trial.check({trial.graph().add(ops::Softmax{trial.between(0, x.rank() - 1)}, {x})}),
              Names{"softmax"});
  });
}

TEST(Softmax, MatchesOnManyShortRows) {
  for_each_seed(40, [](Trial& trial) {
    Shape shape{trial.between(1, 3), trial.between(64, 3000)};
    const int64_t axis = trial.between(0, 2);
    shape.insert(shape.begin() + axis, trial.between(1, 12));
    const Tensor logits = trial.random(shape, trial.pick({1.0F, 20.0F, 1e4F}));
    logits.data<float>()[trial.between(0, 63)] = trial.pick({INFINITY, -INFINITY, NAN});
    EXPECT_EQ(trial.check({trial.graph().add(ops::Softmax{axis}, {trial.input(logits)})}),
              Names{"softmax"});
  });
}

TEST(LayerNorm, Matches) {
  for_each_seed(100, [](Trial& trial) {
    Shape shape = with_a_long_axis(trial, trial.between(1, 3));
    shape.back() += 3;
    Values inputs{trial.data(shape)};
    for (int64_t count = trial.between(0, 2); count > 0; --count) {
      inputs.push_back(trial.one_in(3) ? trial.data({shape.back()}) : trial.weight({shape.back()}));
    }
    EXPECT_EQ(trial.check({trial.graph().add(ops::LayerNorm{1e-5F, trial.one_in(2)}, inputs)}),
              Names{"layer_norm"});
  });
}

TEST(LayerNorm, GoesDownColumnsWithoutACopy) {
  for_each_seed(20, [](Trial& trial) {
    const Shape shape{trial.between(1, 3), trial.between(64, 900), trial.between(16, 70)};
    const Value x = transpose(trial.input(trial.random(shape)), {0, 2, 1});
    const Value y = transpose(trial.graph().add(ops::LayerNorm{1e-5F}, {x}), {0, 2, 1});
    EXPECT_EQ(trial.check({y}), (Names{"fold", "chain"}));
  });
}

TEST(Sum, MatchesOverAnyAxes) {
  for_each_seed(200, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Axes axes = some_axes(trial, shape.size());
    // Terms of one sign, so that the sum is a fair measure of their size.
    const Value terms = apply(Kind::abs, trial.data(shape));
    const Value y =
        reduce(trial.pick({ops::Reduce::Kind::sum, ops::Reduce::Kind::mean}), terms, axes);
    EXPECT_EQ(trial.check({y}), (Names{"chain", "sum"}));
  });
}

TEST(Cast, IsExactToAndFromF32) {
  using namespace element;
  for (const Type type : {boolean, u8, i8, i32, i64, f16, bf16, f64}) {
    SCOPED_TRACE(to_string(type));
    Trial trial(0);
    const Tensor reals = all_kinds_of_float(true);
    const Value converted = trial.input(convert(reals, type));
    EXPECT_EQ(trial.check(
                  {cast(trial.input(reals), type), cast(converted, f32), cast(converted, i32)}, 0),
              Names{"map"});
  }
}

TEST(Map, MatchesOnAnyLayoutAndBroadcast) {
  for_each_seed(100, [](Trial& trial) {
    using enum BinaryKind;
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const element::Type type = trial.pick({element::f32, element::i8, element::i64});
    const auto leaf = [&] { return cast(trial.data(broadcasting_to(trial, shape), 9), type); };
    const Value a = leaf(), b = leaf(), c = leaf();
    const Value condition = apply(trial.pick({equal, less, less_equal}), a, b);
    const Value y = select(condition, apply(trial.pick({add, multiply, max}), a, c), b);
    EXPECT_THAT(trial.check({condition, y}, 0), ran_without_reference("map"));
  });
}

TEST(Gather, MatchesOnAnyLayout) {
  for_each_seed(100, [](Trial& trial) {
    Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const int64_t axis = trial.between(0, std::ssize(shape) - 1), length = shape[axis];
    const Value data = trial.data(shape);
    const Value rows = indices(trial, trial.shape(trial.between(0, 2), 4), length);
    shape[axis] = trial.between(1, 9);
    const Value elements = expand(indices(trial, broadcasting_to(trial, shape), length),
                                  integers(trial.graph(), shape));
    const auto reduction =
        trial.pick<ops::ScatterReduction>({{}, BinaryKind::add, BinaryKind::max});
    Graph& graph = trial.graph();
    const Names kernels = trial.check(
        {graph.add(ops::Gather{axis}, {data, rows}),
         graph.add(ops::GatherElements{axis}, {data, elements}),
         graph.add(ops::ScatterElements{axis, reduction}, {data, elements, trial.data(shape)})},
        0);
    EXPECT_THAT(kernels, ran_without_reference("gather"));
    EXPECT_THAT(kernels, ::testing::Contains("scatter"));
  });
}

TEST(GatherND, MatchesOnAnyLayout) {
  for_each_seed(100, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const int64_t depth = trial.between(1, std::ssize(shape)), count = trial.between(1, 12);
    const int64_t shortest = *std::min_element(shape.begin(), shape.begin() + depth);
    const Value data = trial.data(shape), rows = indices(trial, {count, depth}, shortest);
    const Value blocks = trial.graph().add(ops::GatherND{}, {data, rows});
    const ops::ScatterND scatter{trial.pick<ops::ScatterReduction>({{}, BinaryKind::add})};
    Shape updates(shape.begin() + depth - 1, shape.end());
    updates.front() = count;
    EXPECT_THAT(
        trial.check({blocks, trial.graph().add(scatter, {data, rows, trial.data(updates)})}, 0),
        ran_without_reference("scatter"));
  });
}

TEST(Extremes, AreExactOverAnyAxes) {
  for_each_seed(150, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Value x = whole_numbers(trial, shape);
    const Axes axes = some_axes(trial, shape.size());
    using Extreme = ops::ArgExtreme::Kind;
    const ops::ArgExtreme position{trial.pick({Extreme::min, Extreme::max}), axes.front()};
    const Value value =
        reduce(trial.pick({ops::Reduce::Kind::min, ops::Reduce::Kind::max}), x, axes);
    EXPECT_THAT(trial.check({value, trial.graph().add(position, {x})}, 0),
                ran_without_reference("fold"));
  });
}

TEST(Extremes, AreExactWhenThreadsShareOneLane) {
  for (const Shape& shape : {Shape{100003, 1}, Shape{20001, 5}}) {
    Trial trial(0);
    const Value x = apply(Kind::floor, trial.input(trial.random(shape, 1e4F)));
    const Value position = trial.graph().add(ops::ArgExtreme{ops::ArgExtreme::Kind::max, 0}, {x});
    EXPECT_THAT(trial.check({position, reduce(ops::Reduce::Kind::min, x, {0})}, 0),
                ran_without_reference("fold"));
  }
}

TEST(Spread, MatchesOverAnyAxes) {
  for_each_seed(150, [](Trial& trial) {
    using enum ops::Spread::Kind;
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Axes axes = some_axes(trial, shape.size());
    const Value x = trial.data(shape, 5), peaks = reduce(ops::Reduce::Kind::max, x, axes);
    const Value extreme = trial.data(shape, trial.pick({1.0F, 1e-25F, 1e25F}));
    EXPECT_THAT(trial.check({spread(norm, extreme, axes), spread(variance, x, axes, peaks),
                             spread(log_sum_exp, x, axes, peaks)}),
                ran_without_reference("fold"));
  });
}

TEST(Lanes, AreSharedOnAnyLayout) {
  for_each_seed(100, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Value x = whole_numbers(trial, shape), words = cast(x, element::i32);
    const Axes axes = some_axes(trial, shape.size());
    const int64_t axis = axes.front();
    Graph& graph = trial.graph();
    const Value count = integers(graph, {trial.between(1, shape[axis])});
    Values results = graph.add_node(ops::TopK{axis, trial.one_in(2)}, {x, count});
    results.push_back(graph.add(
        ops::RunningTotal{ops::RunningTotal::Kind::sum, axis, trial.one_in(2), trial.one_in(2)},
        {x}));
    results.push_back(graph.add(ops::ArgExtreme{ops::ArgExtreme::Kind::max, axis, true}, {x}));
    results.push_back(
        reduce(trial.pick({ops::Reduce::Kind::sum, ops::Reduce::Kind::product}), words, axes));
    EXPECT_THAT(trial.check(results, 0), ran_without_reference("lanes"));
  });
}

TEST(Pool, Matches) {
  for_each_seed(250, [](Trial& trial) {
    using enum ops::Pool::Kind;
    ops::Pool pool{trial.pick({max, average, average_with_padding}),
                   {.ceil_mode = trial.one_in(2)}};
    Shape shape{trial.between(1, 2), trial.between(1, 40)};
    for (int64_t axes = trial.between(1, 2); axes > 0; --axes) {
      const int64_t size = trial.between(1, 5);
      const ops::WindowAxis axis{size, trial.between(1, 3), trial.between(1, 2),
                                 trial.between(0, size - 1), trial.between(0, size - 1)};
      pool.window.axes.push_back(axis);
      shape.push_back(axis.extent() + trial.between(0, shape.size() == 2 ? 150 : 12));
    }
    const Tensor pixels = trial.random(shape);
    pixels.data<float>()[trial.between(0, element_count(shape) - 1)] = NAN;
    const Value x = trial.one_in(4) ? trial.input(pixels) : trial.data(shape);
    EXPECT_THAT(trial.check({trial.graph().add(pool, {x})}),
                ::testing::Each(::testing::AnyOf("pool", "fold", "sum")));
  });
}

TEST(Concat, OnlyCopies) {
  for_each_seed(100, [](Trial& trial) {
    Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const int64_t axis = trial.between(0, std::ssize(shape) - 1);
    Values parts(trial.between(2, 4));
    for (Value& part : parts) {
      shape[axis] = trial.between(0, 9);
      part = trial.data(shape);
    }
    EXPECT_EQ(trial.check({concat(parts, axis)}, 0), Names());
  });
}

TEST(Pad, OnlyCopies) {
  for_each_seed(100, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    const Value x = trial.data(shape);
    Shape pads(2 * x.rank());
    using enum ops::Pad::Mode;
    const ops::Pad op{trial.pick({constant, edge, reflect, wrap})};
    for (int64_t i = 0; i < std::ssize(pads); ++i) {
      const bool is_bounded = op.mode == reflect || op.mode == wrap;
      pads[i] = trial.between(0, is_bounded ? std::min<int64_t>(shape[i % x.rank()] - 1, 3) : 2);
    }
    const Value y = trial.graph().add(op, {x, integers(trial.graph(), pads), scalar_like(x, 7)});
    EXPECT_EQ(trial.check({y}, 0), Names());
  });
}

}  // namespace
}  // namespace ferrule::testing
