// Products and convolutions, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "devices/cpu/hardware.hpp"
#include "layers.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;

TEST(Product, MatchesOnWeights) {
  for_each_seed(150, [](Trial& trial) {
    Shape shape = trial.shape(trial.between(0, 2), 3);
    const int64_t depth = trial.one_in(10) ? trial.between(700, 1700) : trial.between(1, 70);
    const int64_t columns = trial.between(1, 150);
    shape.insert(shape.end(), {trial.between(1, trial.pick({8, 110})), depth});
    const Value x = trial.data(shape, 2 / std::sqrt(static_cast<float>(depth)));
    Value y = matmul(x, trial.one_in(2) ? trial.weight({depth, columns})
                                        : transpose(trial.weight({columns, depth}), {1, 0}));
    if (trial.one_in(2)) y = y + trial.weight({columns});
    shape.back() = columns;
    const Names kernels = trial.check({with_epilogue(trial, y, shape)});
    EXPECT_TRUE(kernels.contains("product") || (columns <= 4 && kernels.contains("dot_product")));
  });
}

TEST(Product, MatchesOnBroadcastBatches) {
  for_each_seed(100, [](Trial& trial) {
    const Shape batch = trial.shape(3, 3), sides = trial.shape(3, 40);
    const auto operand = [&](int64_t rows, int64_t columns) {
      Shape shape(batch.begin() + trial.between(0, 3), batch.end());
      for (int64_t& length : shape) length = trial.one_in(3) ? 1 : length;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    const Value left = trial.data(operand(sides[0], sides[1]));
    const Shape right = operand(sides[1], sides[2]);
    const Value y = matmul(left, trial.one_in(4) ? trial.weight(right) : trial.data(right));
    EXPECT_THAT(trial.check({y}), Contains(EndsWith("product")));
  });
}

TEST(Product, OfAFewRowsReadsItsMatrixInPlace) {
  for_each_seed(100, [](Trial& trial) {
    const int64_t batch = trial.between(1, 3), rows = trial.between(1, 4);
    const int64_t depth = trial.between(1, 150), columns = trial.between(1, trial.pick({20, 600}));
    const Value x = trial.data({batch, rows, depth}, 2 / std::sqrt(static_cast<float>(depth)));
    Value y =
        matmul(x, trial.one_in(2)
                      ? trial.input(trial.random({batch, depth, columns}))
                      : transpose(trial.input(trial.random({batch, columns, depth})), {0, 2, 1}));
    if (trial.one_in(2)) y = y + trial.weight({columns});
    EXPECT_THAT(trial.check({with_epilogue(trial, y, {batch, rows, columns})}),
                Contains("unpacked_product"));
  });
}

TEST(Product, AddsAResidualThatTurnsOutToBroadcast) {
  for_each_seed(40, [](Trial& trial) {
    const bool product_is_smaller = trial.one_in(2);
    const auto rows = [&](bool is_smaller) {
      // The length of the slice is not known until there is a plan.
      const Value count = trial.input(make_tensor<int64_t>({1}, {is_smaller ? 1 : 5}));
      return slice(trial.data({5, 9}), 0, integers(trial.graph(), {0}), count);
    };
    const Value product = matmul(rows(product_is_smaller), trial.weight({9, 9}));
    const Value y = with_activation(trial, product + rows(!product_is_smaller));
    EXPECT_EQ(trial.check({y}), (Names{"product", "chain"}));
  });
}

TEST(Product, TakesDotProductsForFewColumns) {
  for_each_seed(40, [](Trial& trial) {
    const int64_t rows = trial.between(7, trial.pick({30, 900})), depth = trial.between(16, 90);
    const Shape right{depth, trial.between(1, 4)};
    Value y = matmul(trial.data({rows, depth}, 2 / std::sqrt(static_cast<float>(depth))),
                     trial.one_in(3) ? trial.data(right) : trial.weight(right));
    if (trial.one_in(2)) y = y + trial.weight({right[1]});
    const Names kernels = trial.check({with_epilogue(trial, y, {rows, right[1]})}, 2e-6, 1);
    EXPECT_TRUE(kernels.contains("dot_product") || right[1] > 2);  // which four lanes have room for
  });
}

TEST(Product, MatchesInWideTypes) {
  for_each_seed(60, [](Trial& trial) {
    const element::Type type = trial.pick({element::f64, element::i32, element::i64, element::u32});
    const int64_t batch = trial.between(1, 3), depth = trial.between(1, 40);
    // Whole numbers, whose sums are exact in any order.
    const auto matrices = [&](const Shape& shape) {
      return cast(cast(trial.data(shape, 3000), element::i32), type);
    };
    const Value y =
        matmul(matrices({trial.pick({batch, int64_t{1}}), trial.between(1, 70), depth}),
               matrices({trial.pick({batch, int64_t{1}}), depth, trial.between(1, 90)}));
    EXPECT_THAT(trial.check({y}, 0), Contains("wide_product"));
  });
}

TEST(Product, OfNoDepthIsItsBias) {
  Trial trial(0);
  const Value y =
      matmul(trial.input(trial.random({2, 0})), trial.weight({0, 3})) + trial.weight({3});
  EXPECT_EQ(trial.check({y}, 0), Names{"product"});
}

TEST(DirectConvolution, Matches) {
  for_each_seed(200, [](Trial& trial) {
    ops::Conv conv{.groups = trial.pick({1, 1, 2, 3})};
    conv.window.axes.resize(trial.between(1, 2));
    for (ops::WindowAxis& axis : conv.window.axes)
      axis = trial.one_in(4) ? ops::WindowAxis() : any_window(trial);
    using Padding = ops::Window::Padding;
    conv.window.padding =
        trial.pick({Padding::given, Padding::given, Padding::same_upper, Padding::same_lower});
    const int64_t channels = conv.groups * trial.between(1, trial.pick({4, 20, 90}));
    const Image x = random_image(trial, shape_under(trial, conv.window, channels, 10));
    int64_t filters = conv.groups * trial.between(2, 40);
    // With a filter or several for each channel, narrow groups have a kernel of their own.
    if (conv.groups > 1 && filters % channels == 0) filters = 16 * channels;
    const Image y = convolve(trial, x, conv, filters, !trial.one_in(5));
    const Names kernels = trial.check({with_epilogue(trial, y.value, y.shape)});
    // Whether Winograd's convolution pays on so small a layer depends on the width of a vector.
    if (channels < 16 * conv.groups || !kernels.contains("winograd_rows")) {
      EXPECT_THAT(kernels, Contains(EndsWith("direct")));
    }
  });
}

TEST(DirectConvolution, MatchesWhereMostTapsFallInThePadding) {
  for_each_seed(30, [](Trial& trial) {
    const int64_t dilation = trial.between(3, 20);
    const ops::WindowAxis axis{3, 1, dilation, dilation, dilation};
    const Image x = random_image(
        trial, {trial.between(1, 2), trial.pick({5, 100, 800}), 7, trial.between(1, 14)});
    const Image y = convolve(trial, x, {{{axis, axis}}}, trial.between(1, 20));
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}),
                Contains(EndsWith("direct")));
  });
}

TEST(DepthwiseConvolution, MatchesWhenLongOrDilated) {
  for_each_seed(60, [](Trial& trial) {
    const int64_t size = trial.pick({2, 3, 5, 7, 13}), dilation = trial.between(1, 5);
    const auto pad = [&] { return trial.between(0, size * dilation); };
    const ops::Conv conv{{{{size, 1, dilation, pad(), pad()}}}, trial.between(2, 20)};
    const Image x =
        random_image(trial, shape_under(trial, conv.window, conv.groups, trial.pick({30, 900})));
    const Image y = convolve(trial, x, conv, conv.groups);
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}), Contains("depthwise"));
  });
}

TEST(DepthwiseConvolution, Matches) {
  for_each_seed(200, [](Trial& trial) {
    ops::Conv conv{.groups = trial.between(2, 40)};
    conv.window.axes.resize(trial.between(1, 2));
    for (ops::WindowAxis& axis : conv.window.axes)
      axis = trial.one_in(3) ? any_window(trial) : usual_window(trial);
    const int64_t extra = conv.window.axes.size() == 1 ? 900 : 22;
    const int64_t group_size = trial.pick({1, 1, 1, 2});
    conv.groups = conv.groups / group_size + 2;
    const Image x =
        random_image(trial, shape_under(trial, conv.window, conv.groups * group_size, extra));
    const Image y = convolve(trial, x, conv, x.shape[1], !trial.one_in(5));
    EXPECT_THAT(trial.check({with_epilogue(trial, y.value, y.shape)}), Contains("depthwise"));
  });
}

TEST(DepthwiseConvolution, TakesSeveralFiltersForEachChannel) {
  for_each_seed(60, [](Trial& trial) {
    ops::Conv conv{.groups = trial.between(2, 40)};
    conv.window.axes.resize(trial.between(1, 3));
    for (ops::WindowAxis& axis : conv.window.axes) axis = usual_window(trial);
    const int64_t group_size = trial.pick({1, 1, 2}), times = trial.between(2, 3);
    const Image x =
        random_image(trial, shape_under(trial, conv.window, conv.groups * group_size, 6));
    const Image y = convolve(trial, x, conv, times * x.shape[1], !trial.one_in(5));
    const Names kernels = trial.check({with_epilogue(trial, y.value, y.shape)});
    EXPECT_TRUE(kernels.contains("depthwise") || group_size > 1);  // which may fill four lanes
  });
}

TEST(DepthwiseConvolution, TakesGroupsThatAreAFractionOfAVector) {
  for (const int64_t group_size : {4, 8, 16}) {
    for_each_seed(10, [&](Trial& trial) {
      const ops::Conv conv{{{usual_window(trial), usual_window(trial)}}, 3};
      const Image x = random_image(trial, shape_under(trial, conv.window, 3 * group_size, 16));
      const bool fits = cpu::available_instruction_sets().front().kernels->lanes > group_size;
      EXPECT_EQ(trial.check({convolve(trial, x, conv, x.shape[1]).value}).contains("depthwise"),
                fits);
    });
  }
}

TEST(Epilogue, TakesFactorsAndTermsOnEitherSideOfAResidualThatMayBeBroadcast) {
  for_each_seed(24, [](Trial& trial) {
    const Value product = matmul(trial.data({6, 9}), trial.weight({9, 20}));
    const bool is_broadcast = trial.one_in(2);
    const Value residual = trial.data({is_broadcast ? 1 : 6, 20});
    const auto affine = [&](Value x) { return x * trial.weight({20}) + trial.weight({20}); };
    const Names kernels =
        trial.check({trial.one_in(2) ? affine(with_activation(trial, product + residual))
                                     : affine(product) + residual});
    EXPECT_EQ(kernels.contains("chain"), is_broadcast);
  });
}

}  // namespace
}  // namespace ferrule::testing
