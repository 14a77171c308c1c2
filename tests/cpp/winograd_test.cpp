// Winograd's convolution, against the reference kernel.
#include <gmock/gmock.h>

#include <cmath>

#include "layers.hpp"

namespace ferrule::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::IsSupersetOf;

// The transforms' rounding is about twice the direct form's.
constexpr double kWinogradTolerance = 5e-6;

ops::Conv plain_3x3(Trial& trial) {
  const auto axis = [&] {
    return ops::WindowAxis{3, 1, 1, trial.between(0, 2), trial.between(0, 2)};
  };
  return {{{axis(), axis()}}};
}

ops::WindowAxis long_row(Trial& trial) {
  const int64_t size = trial.between(3, 13), dilation = trial.pick({1, 1, 2, 3, 5});
  const auto pad = [&] { return trial.between(0, size * dilation / 2); };
  return {size, 1, dilation, pad(), pad()};
}

TEST(Winograd, TakesAFewWideGroups) {
  for_each_seed(4, [](Trial& trial) {
    const int64_t groups = trial.between(2, 4);
    const ops::Conv conv{{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}}, groups};
    const Image y =
        convolve(trial, random_image(trial, {1, 40 * groups, 24, 20}), conv, 48 * groups);
    EXPECT_THAT(trial.check({with_activation(trial, y.value)}, kWinogradTolerance),
                Contains("winograd_4x4"));
  });
}

TEST(Winograd, Matches) {
  Names kernels;
  for_each_seed(60, [&](Trial& trial) {
    const ops::Conv conv = plain_3x3(trial);
    const Image x = random_image(
        trial, shape_under(trial, conv.window, trial.between(32, 80), trial.pick({6, 28})));
    const Image y = convolve(trial, x, conv, trial.between(30, 90));
    kernels.merge(trial.check({with_epilogue(trial, y.value, y.shape)}, kWinogradTolerance));
  });
  if (!runs_every_seed()) return;
  EXPECT_THAT(kernels, IsSupersetOf({"winograd_2x2", "winograd_4x4"}));
}

TEST(Winograd, MatchesWhenDilated) {
  for_each_seed(16, [](Trial& trial) {
    ops::Conv conv = plain_3x3(trial);
    conv.window.axes[0].dilation = conv.window.axes[1].dilation = trial.between(2, 3);
    const Shape shape{trial.between(1, 2), 48, trial.between(22, 30), trial.between(22, 30)};
    const Image y = convolve(trial, random_image(trial, shape), conv, trial.between(60, 70));
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}, kWinogradTolerance),
                Contains(AnyOf("winograd_2x2", "winograd_4x4")));
  });
}

TEST(Winograd, KeepsInfinitiesAndNansToTheirOwnWindows) {
  for_each_seed(12, [](Trial& trial) {
    const Shape shape{1, 48, 16, trial.pick({16, 60})};
    const Tensor pixels = trial.random(shape);
    pixels.data<float>()[trial.between(0, element_count(shape) - 1)] =
        trial.pick({INFINITY, -INFINITY, NAN});
    const Image y = convolve(trial, {trial.input(pixels), shape}, plain_3x3(trial), 48);
    EXPECT_THAT(trial.check({apply(ops::kRelu, y.value)}), Contains("winograd_4x4"));
  });
}

TEST(Winograd, IsNotUsedOnAFilterThatOnlySelects) {
  Trial trial(0);
  std::vector<float> shift(size_t{48} * 48 * 9);
  for (size_t channel = 0; channel < 48; ++channel) shift[(channel * 48 + channel) * 9 + 3] = 1;
  const Value filters = trial.graph().add_constant(make_tensor({48, 48, 3, 3}, shift));
  const Value y = trial.graph().add(plain_3x3(trial), {trial.data({1, 48, 24, 24}), filters});
  EXPECT_EQ(trial.check({y}, 0), Names{"direct"});
}

TEST(Winograd, MatchesAlongRows) {
  for_each_seed(40, [](Trial& trial) {
    ops::Conv conv;
    for (int64_t others = trial.pick({0, 0, 1, 1, 2}); others > 0; --others) {
      conv.window.axes.push_back({trial.between(1, 2), trial.between(1, 2), trial.between(1, 2),
                                  trial.between(0, 1), trial.between(0, 1)});
    }
    conv.window.axes.push_back(long_row(trial));
    Shape shape = shape_under(trial, conv.window, trial.between(48, 60), 1);
    shape.back() += trial.between(90, conv.window.axes.size() == 1 ? 300 : 110);
    const Image y = convolve(trial, random_image(trial, shape), conv, trial.between(60, 70));
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}, kWinogradTolerance),
                Contains("winograd_rows"));
  });
}

TEST(Winograd, MatchesDownColumns) {
  for_each_seed(16, [](Trial& trial) {
    ops::Conv conv{{{long_row(trial)}}};
    conv.window.axes.resize(trial.between(2, 3));
    Shape shape = shape_under(trial, conv.window, 48, 3);
    shape[2] += trial.between(90, 110);
    const Image y = convolve(trial, {trial.input(trial.random(shape)), shape}, conv, 64);
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}, kWinogradTolerance),
                Contains("winograd_rows"));
  });
}

TEST(Winograd, TakesAPrologueAndKeepsItsInfinitiesInPlace) {
  for_each_seed(24, [](Trial& trial) {
    const int64_t batch = trial.between(1, 3), length = trial.between(150, 400);
    const Tensor samples = trial.random({batch, length, 48});
    if (trial.one_in(3)) samples.data<float>()[trial.between(0, 48 * length - 1)] = INFINITY;
    const Value x =
        apply({ops::Unary::Kind::leaky_relu, 0.1F}, transpose(trial.input(samples), {0, 2, 1}));
    const Image y = convolve(trial, {x, {batch, 48, length}}, {{{long_row(trial)}}}, 64);
    EXPECT_THAT(trial.check({y.value}, kWinogradTolerance), Each(EndsWith("winograd_rows")));
  });
}

}  // namespace
}  // namespace ferrule::testing
