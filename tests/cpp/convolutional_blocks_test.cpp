// What lies between the products of a convolutional network, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "layers.hpp"
#include "ops/pooling.hpp"
#include "ops/resize.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::Not;
using Unary = ops::Unary::Kind;

ops::Conv pointwise() { return {{{{}, {}}}}; }

ops::WindowAxis same_size(int64_t taps) { return {taps, 1, 1, taps / 2, taps / 2}; }

Image channels_last_image(Trial& trial, const Shape& shape) {
  const Axes order = ending_with(1, all_axes(shape.size()));
  Axes back = all_axes(shape.size());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  return {transpose(trial.input(trial.random(permute(shape, order))), back), shape};
}

Image activated(Trial& trial, const Image& x) { return {with_activation(trial, x.value), x.shape}; }

Image pooled(Trial& trial, const Image& x, const ops::Window& window) {
  using enum ops::Pool::Kind;
  const ops::Pool pool{trial.pick({max, max, average, average_with_padding}), window};
  return {trial.graph().add(pool, {x.value}),
          to_shape(window.output_shape(to_dims(x.shape), x.shape[1]))};
}

Image joined(const std::vector<Image>& parts) {
  Values values;
  Shape shape = parts.front().shape;
  shape[1] = 0;
  for (const Image& part : parts) {
    values.push_back(part.value);
    shape[1] += part.shape[1];
  }
  return {concat(values, 1), shape};
}

Image with_pointwise(Trial& trial, const Image& x, int64_t filters) {
  return activated(trial, convolve(trial, x, pointwise(), filters));
}

// A channels-last result is copied to the caller, whatever came before it.
int64_t copies_before(Trial& trial, const Image& x) {
  trial.check({convolve(trial, x, pointwise(), 5).value}, /*tolerance=*/5e-6);
  return trial.copies() - 1;
}

TEST(DepthFirstBlock, MatchesWithAnyOfItsStages) {
  for_each_seed(120, [](Trial& trial) {
    const bool is_small = trial.one_in(2), starts_dense = !trial.one_in(4);
    const auto window = [&] {
      return !is_small && trial.one_in(4) ? any_window(trial) : usual_window(trial);
    };
    const auto side = [&] { return is_small ? trial.between(7, 12) : trial.between(30, 45); };
    const int64_t wide = is_small ? trial.between(60, 260) : trial.between(17, 40);
    Image x = random_image(
        trial, {trial.between(1, 2), starts_dense ? trial.between(1, 15) : wide, side(), side()});
    if (starts_dense) {
      const ops::Conv first =
          !is_small && trial.one_in(2) ? ops::Conv{{{window(), window()}}} : pointwise();
      x = activated(trial, convolve(trial, x, first, wide));
    }
    x = trial.one_in(4) ? pooled(trial, x, {{usual_window(trial), usual_window(trial)}})
                        : convolve(trial, x, {{{window(), window()}}, wide}, wide);
    if (!starts_dense || !trial.one_in(3)) {
      const bool is_pooled = x.value.is<ops::Pool>();
      x = convolve(trial, is_pooled ? x : activated(trial, x), pointwise(), trial.between(1, 30));
    }
    EXPECT_THAT(trial.check({with_epilogue(trial, x.value, x.shape)}), Contains("depth_first"));
  });
}

TEST(DepthFirstBlock, LeavesWinogradItsLayer) {
  Trial trial(0);
  const Image x =
      convolve(trial, random_image(trial, {1, 48, 24, 24}), {{{same_size(3), same_size(3)}}}, 48);
  const Image y = with_pointwise(trial, pooled(trial, x, {{{2, 2}, {2, 2}}}), 20);
  EXPECT_THAT(trial.check({y.value}, 5e-6),
              ::testing::AllOf(Contains(EndsWith("winograd_4x4")), Contains("depth_first")));
}

TEST(DepthFirstBlock, GivesWayWhereOneRowWouldLeaveThreadsIdle) {
  Trial trial(0);
  const Image x = with_pointwise(trial, random_image(trial, {1, 8, 1, 600}), 8);
  const Image y = convolve(trial, x, {{{{}, same_size(5)}}, 8}, 8);
  // The first is one thread's.
  EXPECT_EQ(trial.check({y.value}), (Names{"depth_first", "direct", "depthwise"}));
}

TEST(SqueezeAndExcite, NeedsNoPassOfItsOwn) {
  for_each_seed(40, [](Trial& trial) {
    const int64_t wide = trial.between(16, 200), side = trial.between(7, 20);
    Image x = channels_last_image(trial, {trial.between(1, 3), wide, side, side + 3});
    if (trial.one_in(2)) x = with_pointwise(trial, x, wide);
    x = convolve(trial, x, {{{usual_window(trial), usual_window(trial)}}, wide}, wide);
    x.value =
        apply(trial.pick<ops::Unary>({ops::kRelu, {Unary::silu}, {Unary::hard_swish}}), x.value);
    const Image means{reduce(ops::Reduce::Kind::mean, x.value, {2, 3}), {x.shape[0], wide, 1, 1}};
    const Value gate = apply(
        Unary::sigmoid, convolve(trial, with_pointwise(trial, means, 6), pointwise(), wide).value);
    const Image y = convolve(trial, {trial.one_in(2) ? x.value * gate : gate * x.value, x.shape},
                             pointwise(), trial.between(5, 40));
    const Names kernels = trial.check({with_epilogue(trial, y.value, y.shape)});
    EXPECT_THAT(kernels, Contains("depth_first"));
    EXPECT_THAT(kernels, Not(Contains("chain")));
  });
}

TEST(Pool, MatchesAndSpreadsNans) {
  for_each_seed(100, [](Trial& trial) {
    ops::Window window{.ceil_mode = trial.one_in(3)};
    const int64_t rank = trial.between(1, 3);
    while (std::ssize(window.axes) < rank) {
      const int64_t size = trial.between(2, rank == 3 ? 3 : 9);
      window.axes.push_back({size, trial.between(1, 2), 1, trial.between(0, size / 2), size / 2});
    }
    const Shape shape = shape_under(trial, window, trial.between(1, 40), rank == 3 ? 5 : 20);
    const Tensor pixels = trial.random(shape);
    pixels.data<float>()[trial.between(0, element_count(shape) - 1)] = NAN;
    EXPECT_THAT(trial.check({pooled(trial, {trial.input(pixels), shape}, window).value}),
                Each(::testing::AnyOf("pool", "fold", "sum")));
  });
}

TEST(Pool, GoesAlongTheRowsOfFewChannels) {
  for_each_seed(60, [](Trial& trial) {
    ops::Window window{.ceil_mode = trial.one_in(3)};
    for (int64_t axes = trial.between(1, 2); axes > 0; --axes) {
      const int64_t size = trial.between(2, 7), pad = trial.between(0, size / 2);
      window.axes.push_back(
          {size, axes > 1 ? trial.between(1, 3) : 1, trial.between(1, 2), pad, pad});
    }
    Shape shape = shape_under(trial, window, trial.between(1, 2), 20);
    shape.back() += trial.between(16, 90);
    EXPECT_EQ(trial.check({pooled(trial, random_image(trial, shape), window).value}),
              Names{"pool"});
  });
}

TEST(Pool, OverEverythingIsAReduction) {
  for_each_seed(20, [](Trial& trial) {
    const Shape shape{2, trial.between(1, 40), trial.between(1, 9), trial.between(2, 90)};
    const Value y = pooled(trial, random_image(trial, shape), {{{shape[2]}, {shape[3]}}}).value;
    EXPECT_THAT(trial.check({y}, 2e-6, /*floor=*/1), ::testing::AnyOf(Names{"fold"}, Names{"sum"}));
  });
}

TEST(DirectConvolution, ReadsAnImagesPlanesInPlace) {
  for_each_seed(80, [](Trial& trial) {
    ops::Conv conv;
    conv.window.axes.resize(trial.between(2, 3));
    for (ops::WindowAxis& axis : conv.window.axes) axis = any_window(trial);
    conv.window.axes.back().dilation = 1;
    conv.window.axes.front().size += 1;
    const Shape shape =
        shape_under(trial, conv.window, trial.between(2, 4), conv.window.axes.size() == 2 ? 40 : 6);
    const Image y =
        convolve(trial, {trial.input(trial.random(shape)), shape}, conv, trial.between(1, 70));
    EXPECT_THAT(trial.check({with_activation(trial, y.value)}), Each(EndsWith("direct")));
    EXPECT_LE(trial.copies(), 1);
  });
}

TEST(DirectConvolution, TakesDotProductsForFewFilters) {
  for_each_seed(40, [](Trial& trial) {
    const ops::Conv conv{{{any_window(trial), any_window(trial)}}};
    const Image x = random_image(trial, shape_under(trial, conv.window, trial.between(16, 70), 20));
    const Image y = convolve(trial, x, conv, trial.between(1, 4), !trial.one_in(4));
    const Names kernels = trial.check({with_epilogue(trial, y.value, y.shape)}, 2e-6, /*floor=*/1);
    EXPECT_TRUE(kernels == Names{"dot_direct"} ||
                y.shape[1] > 2);  // which four lanes have room for
  });
}

TEST(Prologue, RunsInTheConvolutionsTasks) {
  for_each_seed(80, [](Trial& trial) {
    const ops::Conv conv = trial.one_in(3) ? pointwise() : ops::Conv{{{any_window(trial)}}};
    Shape shape = shape_under(trial, conv.window, trial.between(16, trial.pick({40, 600})),
                              conv.window.axes.size() == 1 ? trial.pick({4, 300}) : 12);
    shape[0] = trial.between(1, 5);
    Value x = channels_last_image(trial, shape).value;
    for (int64_t terms = trial.between(0, 3); terms > 0; --terms) {
      Shape own = shape;
      for (int64_t& length : own) length = trial.one_in(2) ? 1 : length;
      const Value term = own == shape ? channels_last_image(trial, own).value : trial.data(own);
      x = trial.one_in(2) ? x * term : x + term;
    }
    // Under a long window, more filters would go to Winograd, which has tests of its own.
    const ops::WindowAxis& across = conv.window.axes.back();
    const int64_t filters = trial.between(1, across.size < 3 || across.stride > 1 ? 70 : 2);
    const Image y = convolve(trial, {apply({Unary::leaky_relu, 0.1F}, x), shape}, conv, filters);
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}, 2e-6, /*floor=*/1),
                Each(EndsWith("direct")));
  });
}

TEST(Concat, IsFreeInACrossStageBlock) {
  for_each_seed(12, [](Trial& trial) {
    const int64_t half = trial.pick({16, 24, 48});
    const Image both = with_pointwise(
        trial, channels_last_image(trial, {trial.between(1, 2), 20, 17, 22}), 2 * half);
    Shape shape = both.shape;
    shape[1] = half;
    std::vector<Image> parts{{slice(both.value, 1, 0, half), shape},
                             {slice(both.value, 1, half, 2 * half), shape}};
    for (int i = 0; i < 2; ++i) {
      const Image y = convolve(trial, parts.back(), {{{same_size(3), same_size(3)}}}, half);
      parts.push_back({with_activation(trial, y.value) + parts.back().value, shape});
    }
    EXPECT_EQ(copies_before(trial, joined(parts)), 0);
  });
}

TEST(Concat, IsFreeInADenselyConnectedBlock) {
  for_each_seed(12, [](Trial& trial) {
    const bool nests = trial.one_in(2);
    std::vector parts{with_pointwise(trial, channels_last_image(trial, {2, 20, 6, 5}), 16)};
    for (int i = 0; i < 4; ++i) {
      const Image all = joined(parts);
      if (nests) parts = {all};
      parts.push_back(i == 1   ? pooled(trial, all, {{same_size(3), same_size(5)}})
                      : i == 2 ? Image{all.value * all.value, all.shape}
                               : with_pointwise(trial, all, trial.between(8, 20)));
    }
    EXPECT_EQ(copies_before(trial, joined(parts)), 0);
  });
}

TEST(Concat, TakesAnUpsampledPartInOneCopy) {
  for_each_seed(12, [](Trial& trial) {
    const int64_t batch = trial.between(1, 2), down = trial.between(1, 3);
    const int64_t across = trial.between(2, 3), channels = trial.between(16, 40);
    const Shape shape{batch, channels, 5 * down, 4 * across};
    Value large;
    if (trial.one_in(2)) {
      const ops::Resize nearest{
          {2, 3}, ops::Resize::Sampling::floor, ops::Resize::Coordinates::asymmetric};
      large = trial.graph().add(nearest, {channels_last_image(trial, {batch, channels, 5, 4}).value,
                                          integers(trial.graph(), {shape[2], shape[3]})});
    } else {  // as the phases of a transposed convolution are interleaved
      const Value phases = trial.input(trial.random({batch, 5, 4, down, across, channels}));
      large = reshape(transpose(phases, {0, 5, 1, 3, 2, 4}), shape);
    }
    const Image skip = with_pointwise(trial, channels_last_image(trial, shape), 24);
    EXPECT_EQ(copies_before(trial, joined({{large, shape}, skip})), 1);
  });
}

TEST(Concat, CopiesPartsThatLieElsewhere) {
  for_each_seed(40, [](Trial& trial) {
    const Image x = random_image(trial, {trial.between(1, 2), 16, trial.between(1, 4), 3});
    std::vector images{x};
    Values outputs;
    const auto any = [&] { return images[trial.between(0, std::ssize(images) - 1)]; };
    for (int i = 0; i < 8; ++i) {
      images.push_back(trial.one_in(2) ? with_pointwise(trial, any(), trial.between(1, 20))
                                       : joined({any(), any()}));
      if (i == 7 || trial.one_in(2)) outputs.push_back(images.back().value);
    }
    trial.check(outputs, 5e-6, /*floor=*/1);
  });
}

}  // namespace
}  // namespace ferrule::testing
