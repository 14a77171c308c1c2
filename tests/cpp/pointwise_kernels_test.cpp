// Elementwise chains, reductions, pools and copies, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "ops/assembly.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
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

TEST(Unary, IsWithinAFewRoundingsOfEachResult) {
  for (const ops::Unary op : std::initializer_list<ops::Unary>{{Kind::abs},
                                                               {Kind::negate},
                                                               {Kind::clip, -1, 6},
                                                               ops::kRelu,
                                                               {Kind::ceil},
                                                               {Kind::floor},
                                                               {Kind::round},
                                                               {Kind::sqrt},
                                                               {Kind::erf},
                                                               {Kind::exp},
                                                               {Kind::tanh},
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
      Shape own(shape.begin() + (trial.one_in(3) ? trial.between(0, std::ssize(shape)) : 0),
                shape.end());
      for (int64_t& length : own) length = trial.one_in(4) ? 1 : length;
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

TEST(Sum, MatchesOverAnyAxes) {
  for_each_seed(200, [](Trial& trial) {
    const Shape shape = with_a_long_axis(trial, trial.between(1, 4));
    Axes axes = trial.permutation(shape.size());
    axes.resize(trial.between(1, std::ssize(axes)));
    // Terms of one sign, so that the sum is a fair measure of their size.
    const Value terms = apply(Kind::abs, trial.data(shape));
    const Value y =
        reduce(trial.pick({ops::Reduce::Kind::sum, ops::Reduce::Kind::mean}), terms, axes);
    EXPECT_EQ(trial.check({y}), (Names{"chain", "sum"}));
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
    EXPECT_EQ(trial.check({trial.graph().add(pool, {x})}), Names{"pool"});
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
    const Value x = trial.data(with_a_long_axis(trial, trial.between(1, 4)));
    Shape pads(2 * x.rank());
    for (int64_t& pad : pads) pad = trial.between(0, 2);
    const Value y =
        trial.graph().add(ops::Pad{}, {x, integers(trial.graph(), pads), scalar_like(x, 7)});
    EXPECT_EQ(trial.check({y}, 0), Names());
  });
}

}  // namespace
}  // namespace ferrule::testing
