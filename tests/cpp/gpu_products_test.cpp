// The GPU's products, convolutions and attention, against the reference kernels. Within a test the
// lengths vary and the layouts do not, since each layout is another kernel to compile.
#include <gmock/gmock.h>

#include <cmath>

#include "gpu_target.hpp"
#include "ops/attention.hpp"
#include "ops/exact_convolution.hpp"
#include "ops/views.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

// Sums are kept in f32, and the reference's in f64.
constexpr double kTolerance = 4e-6;

// The choice of tiles follows the number of compute units, so the tests fix it.
gpu::Target target_with(int64_t compute_units, int64_t group_threads = 256) {
  gpu::Target target = test_target();
  target.limits.compute_units = compute_units;
  target.limits.group_threads = std::min(target.limits.group_threads, group_threads);
  return target;
}

Value dense(Trial& trial, const Shape& shape) { return trial.input(trial.random(shape)); }

// Stored with its axes nested in this order.
Value stored_as(Trial& trial, const Shape& shape, const Axes& order) {
  Axes back(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) back[order[i]] = i;
  return transpose(dense(trial, permute(shape, order)), back);
}

Value linear_layer(Trial& trial, int64_t rows, int64_t depth, int64_t columns) {
  const Value product = matmul(dense(trial, {1, rows, depth}), trial.weight({depth, columns}));
  return apply(ops::kRelu, product + trial.weight({columns}) + dense(trial, {1, rows, columns}));
}

TEST(GpuProduct, MatchesInEveryTileWithOneKernelForEach) {
  const gpu::Target target = target_with(1);
  for (const int64_t side : {16, 32, 64, 128}) {
    const size_t before = kernels_compiled();
    const auto body = [&](Trial& trial) {
      const auto length = [&](int64_t tiles) { return tiles * side - trial.between(0, 7); };
      const Value y = linear_layer(trial, length(1), trial.between(130, 200), length(3));
      EXPECT_EQ(trial.check({y}, kTolerance), Names{fmt::format("product_{}", side)});
    };
    for_each_seed(4, body, target);
    EXPECT_LE(kernels_compiled(), before + 1);
  }
}

TEST(GpuProduct, TakesSmallTilesToFillALargeDevice) {
  Trial trial(0, target_with(128));
  EXPECT_EQ(trial.check({linear_layer(trial, 128, 300, 256)}, kTolerance), Names{"product_16"});
}

TEST(GpuProduct, MatchesOnBroadcastAndReversedOperandsInSmallGroups) {
  const auto body = [](Trial& trial) {
    const int64_t rows = trial.between(5, 40), depth = trial.between(9, 90);
    const int64_t columns = trial.between(6, 40), outer = trial.between(2, 3);
    const Value left = stored_as(trial, {outer, 2, 1, rows, depth}, {0, 1, 2, 4, 3});
    const auto number = [&](int64_t value) { return integers(trial.graph(), {value}); };
    const Value right = trial.graph().add(
        ops::Slice{{3}},
        {dense(trial, {outer, 1, 3, depth, columns}), number(-1), number(-depth - 1), number(-1)});
    EXPECT_EQ(trial.check({matmul(left, right)}, kTolerance), Names{"product_16"});
  };
  for_each_seed(12, body, target_with(1000, 64));
}

TEST(GpuProduct, MultipliesAFewRowsByWeights) {
  for_each_gpu_seed(20, [](Trial& trial) {
    const int64_t depth = trial.between(20, trial.pick({40, 3000}));
    const Value y = linear_layer(trial, trial.between(1, 4), depth, trial.between(65, 99));
    EXPECT_EQ(trial.check({y}, kTolerance), Names{"matrix_vector"});
  });
}

TEST(GpuProduct, MultipliesAFewRowsByRowMajorMatrices) {
  for_each_gpu_seed(12, [](Trial& trial) {
    const int64_t depth = trial.between(20, 700);
    const Value y = matmul(dense(trial, {3, trial.between(2, 4), depth}),
                           dense(trial, {3, depth, trial.between(13, 70)}));
    EXPECT_EQ(trial.check({y}, kTolerance), Names{"matrix_vector"});
  });
}

TEST(GpuProduct, OfNoDepthIsItsEpilogue) {
  Trial trial(0, test_target());
  EXPECT_EQ(trial.check({linear_layer(trial, 7, 0, 30)}), Names{"direct"});
}

TEST(GpuProduct, WrapsIntegers) {
  for_each_gpu_seed(6, [](Trial& trial) {
    const auto matrix = [&](int64_t rows, int64_t columns) {
      return trial.input(convert(trial.random({rows, columns}, 2e9), element::i32));
    };
    const Shape sides = trial.shape(3, 30);
    const Value y = matmul(matrix(sides[0], sides[1]), matrix(sides[1], sides[2]));
    EXPECT_EQ(trial.check({y}, 0), Names{"direct"});
  });
}

TEST(GpuProduct, RoundsOnlyTheWeightsToF16) {
  gpu::Target target = target_with(1000);
  target.allows_f16 = true;
  for (const int64_t rows : {1, 20}) {
    Trial trial(0, target);
    const Tensor halves = convert(convert(trial.random({300, 20}), element::f16), element::f32);
    const Value x = dense(trial, {rows, 300});
    trial.check({matmul(x, trial.graph().add_constant(halves))}, kTolerance);
    trial.check({matmul(x, trial.weight({300, 20}))}, 1e-3);
  }
}

ops::Conv any_convolution(Trial& trial, size_t axes, int64_t groups) {
  ops::Conv conv{.groups = groups};
  for (size_t i = 0; i < axes; ++i) {
    conv.window.axes.push_back({trial.between(2, 4), trial.between(1, 3), trial.between(1, 2),
                                trial.between(0, 3), trial.between(0, 3)});
  }
  using Padding = ops::Window::Padding;
  conv.window.padding = trial.pick({Padding::given, Padding::same_upper, Padding::same_lower});
  return conv;
}

struct Layer {
  ops::Conv conv;
  int64_t group_channels;
  int64_t group_filters;
  bool is_planar = false;
  bool has_fixed_filters = true;
};

Names check_layer(Trial& trial, const Layer& layer) {
  Shape image{2, layer.conv.groups * layer.group_channels};
  Shape filters{layer.conv.groups * layer.group_filters, layer.group_channels};
  for (const ops::WindowAxis& axis : layer.conv.window.axes) {
    image.push_back(axis.extent() + trial.between(6, 9));
    filters.push_back(axis.size);
  }
  const Value x = layer.is_planar ? dense(trial, image)
                                  : stored_as(trial, image, ending_with(1, all_axes(image.size())));
  const Value weights = layer.has_fixed_filters ? trial.weight(filters) : dense(trial, filters);
  const Value y = trial.graph().add(layer.conv, {x, weights, trial.weight({filters[0]})});
  return trial.check({apply(ops::kRelu, y)}, kTolerance);
}

TEST(GpuConvolution, MatchesOnChannelsLastImages) {
  const auto body = [](Trial& trial) {
    const Layer layer{any_convolution(trial, 2, trial.between(1, 3)), trial.between(9, 20),
                      trial.between(2, 40)};
    EXPECT_EQ(check_layer(trial, layer), Names{"product_16"});
  };
  for_each_seed(25, body, target_with(1000));
}

TEST(GpuConvolution, MatchesOnPlanarVolumesWithVaryingFilters) {
  const auto body = [](Trial& trial) {
    const Layer layer{any_convolution(trial, 3, 1), 3, trial.between(9, 20), true, false};
    EXPECT_EQ(check_layer(trial, layer), Names{"product_16"});
  };
  for_each_seed(6, body, target_with(10000));
}

TEST(GpuConvolution, TakesAStridedPointwiseOneAsAMatrix) {
  const auto body = [](Trial& trial) {
    const ops::Conv conv{{{{1, 3}, {1, 2}}}, trial.between(1, 2)};
    EXPECT_EQ(check_layer(trial, {conv, trial.between(9, 70), trial.between(9, 40)}),
              Names{"product_16"});
  };
  for_each_seed(3, body, target_with(1000));
}

TEST(GpuConvolution, MatchesOnNarrowGroups) {
  for_each_gpu_seed(30, [](Trial& trial) {
    const bool is_planar = trial.one_in(3);
    const Layer layer{any_convolution(trial, is_planar ? 1 : 2, trial.between(11, 20)),
                      trial.pick({1, 1, 4}), trial.pick({1, 2, 8}), is_planar};
    EXPECT_EQ(check_layer(trial, layer), Names{"direct"});
  });
}

TEST(GpuConvolution, RoundsFiltersToF16UnlessItIsExact) {
  gpu::Target target = test_target();
  target.allows_f16 = true;
  Trial trial(0, target);
  const Value x = trial.input(make_tensor<float>({1, 1, 4}, {1, 2, 3, 4}));
  const Value filters = trial.graph().add_constant(make_tensor<float>({1, 1, 2}, {4097, -3}));
  const ops::Conv conv{{{{2}}}};
  trial.check({trial.graph().add(ops::ExactConv{conv}, {x, filters})}, 0);
  const size_t before = kernels_compiled();
  trial.check({trial.graph().add(conv, {x, filters})}, 1e-3);
  EXPECT_EQ(kernels_compiled(), before + 1) << "filters in f16 take another kernel";
}

struct Heads {
  std::string kernel;
  int64_t compute_units;
  Interval queries;
  Interval width;
};

// Pairs of heads share their keys and values. Some queries see no key, and some scores and values
// are not finite.
void check_attention(const Heads& heads, int64_t group_threads = 256) {
  const auto body = [&](Trial& trial) {
    const int64_t queries = trial.between(heads.queries.begin, heads.queries.end - 1);
    const int64_t width = trial.between(heads.width.begin, heads.width.end - 1);
    const int64_t keys = trial.between(2, trial.pick({9, 600})), depth = trial.between(2, 40);
    const Tensor values = trial.random({2, 1, keys, width}),
                 mask = trial.random({queries, keys}, 4);
    const Tensor visible = convert(trial.random({queries, keys}, 3), element::i32);
    const auto somewhere = [&](const Tensor& tensor) -> float& {
      return tensor.data<float>()[trial.between(0, static_cast<int64_t>(tensor.get_size()) - 1)];
    };
    const auto some_row = [&] { return trial.between(0, queries - 1) * keys; };
    if (trial.one_in(2)) std::fill_n(visible.data<int32_t>() + some_row(), keys, 0);
    if (trial.one_in(2)) {
      std::fill_n(mask.data<float>() + some_row(), keys - trial.between(0, 1),
                  trial.pick({-INFINITY, std::numeric_limits<float>::lowest()}));
    }
    if (trial.one_in(3)) somewhere(mask) = trial.pick({INFINITY, NAN});
    if (trial.one_in(4)) somewhere(values) = NAN;

    const ops::Attention op{1 / std::sqrt(static_cast<float>(depth)), trial.one_in(3),
                            trial.one_in(2), trial.pick({-INFINITY, -INFINITY, -2.0F}),
                            trial.one_in(2)};
    const Values inputs{stored_as(trial, {2, 2, queries, depth}, {2, 0, 1, 3}),
                        stored_as(trial, {2, 1, depth, keys}, {0, 1, 3, 2}), trial.input(values),
                        trial.input(mask), trial.input(convert(visible, element::boolean))};
    EXPECT_EQ(trial.check({trial.graph().add(op, inputs)}, kTolerance, 1), Names{heads.kernel});
  };
  for_each_seed(30, body, target_with(heads.compute_units, group_threads));
}

TEST(GpuAttention, MatchesOnAFewQueries) { check_attention({"attention_1", 1, {1, 5}, {2, 65}}); }

TEST(GpuAttention, MatchesInShortTilesOnWideHeads) {
  check_attention({"attention_16", 1000, {5, 40}, {65, 150}});
}

TEST(GpuAttention, MatchesInTallTiles) { check_attention({"attention_64", 1, {33, 80}, {2, 65}}); }

TEST(GpuAttention, DoesWithoutTilesInSmallGroups) {
  check_attention({"attention_1", 1, {5, 9}, {65, 150}}, 64);
}

TEST(GpuAttention, GivesZerosForNoKeys) {
  Trial trial(0, test_target());
  const Values inputs{dense(trial, {3, 4}), dense(trial, {4, 0}), dense(trial, {0, 5})};
  trial.check({trial.graph().add(ops::Attention{}, inputs)}, 0);
}

}  // namespace
}  // namespace ferrule::testing
