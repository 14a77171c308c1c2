// The GPU's kernels, products aside, against the reference kernels. Each distinct source takes a
// while to compile, so a test varies the lengths and attributes that are parameters, and no more.
#include <gmock/gmock.h>

#include <cmath>

#include "ops/assembly.hpp"
#include "ops/cache_update.hpp"
#include "ops/generation.hpp"
#include "ops/indexing.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/resize.hpp"
#include "ops/sampling.hpp"
#include "ops/scanning.hpp"
#include "ops/sorting.hpp"
#include "ops/spread.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ReduceKind = ops::Reduce::Kind;

Shape longer_than_one(Trial& trial, int64_t rank, int64_t longest) {
  Shape shape(rank);
  for (int64_t& length : shape) length = trial.between(2, longest);
  return shape;
}

// Lanes along axis 1 or 2, from those that share a group to those that several groups share.
Shape lanes_along(Trial& trial, int64_t axis) {
  Shape shape{trial.between(2, 3), 0, 0};
  shape[axis] = trial.between(2, trial.pick({6, 70, 1500}));
  shape[3 - axis] = trial.between(2, trial.pick({5, 40}));
  return shape;
}

// Small whole numbers, so many are equal.
Tensor whole_numbers(Trial& trial, const Shape& shape, int64_t least, int64_t most) {
  std::vector<int64_t> numbers(element_count(shape));
  for (int64_t& number : numbers) number = trial.between(least, most);
  return make_tensor(shape, numbers);
}

Value indices_below(Trial& trial, const Shape& shape, int64_t length) {
  return trial.input(whole_numbers(trial, shape, -length, length - 1));
}

Tensor with_specials(Trial& trial, Tensor tensor) {
  for (const float special : {-INFINITY, -INFINITY, INFINITY, NAN}) {
    tensor.data<float>()[trial.between(0, static_cast<int64_t>(tensor.get_size()) - 1)] = special;
  }
  return tensor;
}

Value channels_last(Trial& trial, const Shape& shape) {
  return transpose(trial.input(trial.random(permute(shape, {0, 2, 3, 1}))), {0, 3, 1, 2});
}

TEST(GpuSteps, SoftmaxTakesInnerAndOuterAxes) {
  for_each_gpu_seed(12, [](Trial& trial) {
    const int64_t axis = 1;
    Shape shape = lanes_along(trial, axis);
    shape[trial.pick({0, 2})] = 1;
    const Tensor logits = trial.random(shape, trial.pick({2.0F, 200.0F}));
    const Value x = trial.input(trial.one_in(3) ? with_specials(trial, logits) : logits);
    EXPECT_EQ(trial.check({trial.graph().add(ops::Softmax{axis}, {x})}), Names{"softmax"});
  });
}

TEST(GpuSteps, LayerNormIsPreciseFarFromZero) {
  for_each_gpu_seed(8, [](Trial& trial) {
    const Shape shape{trial.between(2, 20), trial.between(40, trial.pick({70, 1500}))};
    const Tensor elements = trial.random(shape);
    for (float& element : std::span(elements.data<float>(), elements.get_size())) element += 1e4F;
    const Value normal = trial.graph().add(
        ops::LayerNorm{1e-5F},
        {trial.input(elements), trial.weight({shape[1]}), trial.weight({shape[1]})});
    EXPECT_EQ(trial.check({apply(ops::kRelu, normal)}), Names{"layer_norm"});
  });
}

TEST(GpuSteps, MeansOfAnyLengthEvenNone) {
  for (const int64_t length : {0, 3, 49, 700, 40'000}) {
    for_each_gpu_seed(2, [&](Trial& trial) {
      const Value x = trial.input(trial.random({length, trial.between(2, 40)}));
      EXPECT_EQ(trial.check({reduce(ReduceKind::mean, x, {0})}, 1e-6, 1), Names{"reduce"});
    });
  }
}

TEST(GpuSteps, IntegerMaximaStartFromTheLeastNumber) {
  for_each_gpu_seed(6, [](Trial& trial) {
    const Tensor numbers = whole_numbers(trial, lanes_along(trial, 2), -128, -100);
    trial.check({reduce(ReduceKind::max, trial.input(convert(numbers, element::i8)), {2})}, 0);
  });
}

TEST(GpuSteps, NormsNeitherOverflowNorVanish) {
  for (const float size : {1e-30F, 1e-12F, 1.0F, 1e17F, 1e35F}) {
    for_each_gpu_seed(1, [&](Trial& trial) {
      const Value x = trial.input(trial.random({3, 300}, size));
      EXPECT_EQ(trial.check({spread(ops::Spread::Kind::norm, x, {1})}), Names{"spread"});
    });
  }
}

TEST(GpuSteps, ArgMaxBreaksTiesAndLetsNanWin) {
  for_each_gpu_seed(8, [](Trial& trial) {
    const Tensor numbers = convert(whole_numbers(trial, lanes_along(trial, 2), 0, 5), element::f32);
    const ops::ArgExtreme op{ops::ArgExtreme::Kind::max, 2, true};
    trial.check({trial.graph().add(op, {trial.input(with_specials(trial, numbers))})}, 0);
  });
}

TEST(GpuSteps, RunningTotalsGoEitherWay) {
  for_each_gpu_seed(10, [](Trial& trial) {
    const ops::RunningTotal op{ops::RunningTotal::Kind::sum, 1, trial.one_in(2), trial.one_in(2)};
    const Value x = trial.input(whole_numbers(trial, lanes_along(trial, 1), -9, 9));
    EXPECT_EQ(trial.check({trial.graph().add(op, {x})}, 0), Names{"running_total"});
  });
}

TEST(GpuSteps, TopKKeepsEqualElementsInOrder) {
  for_each_gpu_seed(4, [](Trial& trial) {
    const Shape shape{3, trial.between(5, 300)};
    const Tensor numbers = convert(whole_numbers(trial, shape, 0, 20), element::f32);
    const Value count = integers(trial.graph(), {trial.between(2, shape[1])});
    const Value x = trial.input(with_specials(trial, numbers));
    EXPECT_EQ(trial.check(trial.graph().add_node(ops::TopK{1}, {x, count}), 0), Names{"top_k"});
  });
}

TEST(GpuSteps, NonZeroListsInRowMajorOrder) {
  for_each_gpu_seed(3, [](Trial& trial) {
    const Tensor ones = whole_numbers(trial, lanes_along(trial, 2), 0, 1);
    const Value count = integers(trial.graph(), {std::ranges::count(to_vector<int64_t>(ones), 1)});
    const Value mask = trial.input(convert(ones, element::boolean));
    trial.check({trial.graph().add(ops::NonZero{}, {mask, count})}, 0);
  });
}

TEST(GpuSteps, GathersFollowChannelsLast) {
  for_each_gpu_seed(4, [](Trial& trial) {
    const Shape shape = longer_than_one(trial, 4, 6);
    const Value x = channels_last(trial, shape), picks = indices_below(trial, {7}, shape[1]);
    EXPECT_EQ(trial.check({trial.graph().add(ops::Gather{1}, {x, picks})}, 0), Names{"gather"});
  });
}

TEST(GpuSteps, ScattersReduceRepeatedIndicesInOrder) {
  for_each_gpu_seed(4, [](Trial& trial) {
    const Shape shape = longer_than_one(trial, 2, 6), updates{40, shape[1]};
    const Values inputs{trial.input(trial.random(shape)), indices_below(trial, updates, shape[0]),
                        trial.input(trial.random(updates))};
    trial.check({trial.graph().add(ops::ScatterElements{0, ops::Binary::Kind::add}, inputs)}, 0);
  });
}

TEST(GpuSteps, ScattersElectOneOfRepeatedBlocks) {
  for_each_gpu_seed(4, [](Trial& trial) {
    const Shape shape = longer_than_one(trial, 3, 6);
    const Value x = trial.input(trial.random(shape)), other = trial.input(trial.random(shape));
    const Value rows = indices_below(trial, {9, 2}, std::min(shape[0], shape[1]));
    // Repeated rows carry the same update, so it does not matter which wins.
    const Value updates = trial.graph().add(ops::GatherND{}, {other, rows});
    EXPECT_THAT(trial.check({trial.graph().add(ops::ScatterND{}, {x, rows, updates})}, 0),
                ::testing::Contains("scatter_winners"));
  });
}

TEST(GpuSteps, PoolsTakeAnyPadsAndStrides) {
  using enum ops::Pool::Kind;
  for (const ops::Pool::Kind kind : {max, average, average_with_padding}) {
    for_each_gpu_seed(8, [&](Trial& trial) {
      ops::Pool pool{kind, {.ceil_mode = trial.one_in(2)}};
      Shape shape = longer_than_one(trial, 4, 5);
      for (const int64_t dilation : {1, 2}) {
        pool.window.axes.push_back({trial.between(2, 4), trial.between(1, 3), dilation,
                                    trial.between(0, 2), trial.between(0, 2)});
        shape[pool.window.axes.size() + 1] += pool.window.axes.back().extent();
      }
      EXPECT_EQ(trial.check({trial.graph().add(pool, {channels_last(trial, shape)})}),
                Names{"pool"});
    });
  }
}

TEST(GpuSteps, ResizingReadsTheHostsTables) {
  using enum ops::Resize::Coordinates;
  using enum ops::Resize::Sampling;
  for_each_gpu_seed(16, [](Trial& trial) {
    const Shape shape = longer_than_one(trial, 4, 7);
    ops::Resize op{{2, 3},
                   trial.pick({linear, cubic, round_prefer_floor, ceil}),
                   trial.pick({half_pixel, pytorch_half_pixel, align_corners, asymmetric})};
    op.antialiases = op.interpolates();
    op.cubic_slope = -0.75F;
    const Value sizes = integers(trial.graph(), {shape[2] + trial.between(1, 9), shape[3] / 2});
    const Value resized = trial.graph().add(op, {channels_last(trial, shape), sizes});
    EXPECT_EQ(trial.check({resized}, op.interpolates() ? 2e-6 : 0), Names{"resize"});
  });
}

TEST(GpuSteps, GridSamplesReflectAtTheEdges) {
  for_each_gpu_seed(3, [](Trial& trial) {
    using Sample = ops::GridSample;
    const Sample op{Sample::Filter::cubic, Sample::Padding::reflection, Sample::Coordinates::edges};
    const Shape shape = longer_than_one(trial, 4, 6);
    const Value grid = trial.input(trial.random({shape[0], 4, 5, 2}, 4));
    trial.check({trial.graph().add(op, {trial.input(trial.random(shape)), grid})}, 1e-5);
  });
}

TEST(GpuSteps, PadsCropAndRepeatMoreThanOnce) {
  using enum ops::Pad::Mode;
  for (const ops::Pad::Mode mode : {constant, edge, reflect, wrap}) {
    for_each_gpu_seed(6, [&](Trial& trial) {
      const Value x = trial.input(trial.random({trial.between(3, 5), trial.between(3, 5)}));
      const Value pads = trial.graph().add_constant(whole_numbers(trial, {4}, -1, 9));
      trial.check({trial.graph().add(ops::Pad{mode}, {x, pads, trial.weight({})})}, 0);
    });
  }
}

TEST(GpuSteps, AnEmptyConstantCanBePadded) {
  for_each_gpu_seed(1, [](Trial& trial) {
    const Value pads = integers(trial.graph(), {1, 0, 2, 1}), filler = trial.data({});
    trial.check({trial.graph().add(ops::Pad{}, {trial.weight({0, 3}), pads, filler})}, 0);
  });
}

TEST(GpuSteps, CachesWrapAround) {
  for_each_gpu_seed(4, [](Trial& trial) {
    const Values inputs{trial.input(trial.random({3, 7, 4})),
                        trial.input(trial.random({3, trial.between(1, 7), 4})),
                        indices_below(trial, {3}, 20), integers(trial.graph(), {7})};
    trial.check({trial.graph().add(ops::CacheUpdate{ops::CacheUpdate::Mode::wrap, 1}, inputs)}, 0);
  });
}

TEST(GpuSteps, RangesCountInSixtyFourBits) {
  for_each_gpu_seed(1, [](Trial& trial) {
    constexpr int64_t delta = -3'000'000'001;
    Values bounds;
    for (const int64_t bound : {-5 * delta, 300 * delta, delta}) {
      bounds.push_back(trial.input(make_tensor<int64_t>({}, {bound})));
    }
    EXPECT_EQ(trial.check({trial.graph().add(ops::Range{}, bounds)}, 0), Names{"range"});
  });
}

}  // namespace
}  // namespace ferrule::testing
