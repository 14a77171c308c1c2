// The steps that call a maker's library, against the reference kernels. They need the CUDA driver,
// on a card or on its stand-in.
#include <gmock/gmock.h>

#include "gpu_target.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

// Sums in f32 against sums in f64; and a few roundings to f16, each of up to 2^-11.
constexpr double kInF32 = 4e-6, kInF16 = 2e-3;

class GpuLibrary : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!test_driver()->open_library()) GTEST_SKIP() << "the driver has no library";
  }

  static gpu::Target target(bool allows_f16) {
    gpu::Target target = test_target();
    target.allows_f16 = allows_f16;
    target.library = test_driver()->open_library();
    return target;
  }
};

Value plain_input(Trial& trial, const Shape& shape) {
  return trial.fixed_input(trial.random(shape));
}

Value layer(Trial& trial, Value x, int64_t columns) {
  const int64_t depth = x.shape().back().value();
  return matmul(x, trial.weight({depth, columns}, 0.3F)) + trial.weight({columns});
}

Value convolution(Trial& trial, Value x, int64_t filters, const ops::Conv& conv) {
  Shape shape{filters, x.shape()[1].value() / conv.groups};
  for (const ops::WindowAxis& axis : conv.window.axes) shape.push_back(axis.size);
  return trial.graph().add(conv, {x, trial.weight(shape, 0.2F), trial.weight({filters})});
}

TEST_F(GpuLibrary, AddsTheBiasAndTheResidualInAProduct) {
  const auto body = [](Trial& trial) {
    const int64_t rows = trial.pick({1, 7, 32}), columns = trial.between(60, 70);
    const Value y = layer(trial, plain_input(trial, {2, rows, trial.between(40, 50)}), columns);
    EXPECT_THAT(trial.check({y + plain_input(trial, {2, rows, columns})}, kInF32),
                ElementsAre("cublas_product"));
    EXPECT_EQ(trial.copies(), 0);
  };
  for_each_seed(6, body, target(false));
}

TEST_F(GpuLibrary, ReadsTransposedSlicedAndRepeatedMatricesWhereTheyLie) {
  const auto body = [](Trial& trial) {
    const auto matrices = [&](int64_t batches, int64_t rows, int64_t columns) {
      const bool is_transposed = trial.one_in(2);
      if (is_transposed) std::swap(rows, columns);
      const Value stored = plain_input(trial, {batches, rows, columns + trial.between(0, 3)});
      const Value part = slice(stored, 2, 0, columns);
      return is_transposed ? transpose(part, {0, 2, 1}) : part;
    };
    const auto side = [&] { return trial.between(30, 40); };
    Shape sides{2 * side(), 2 * side(), 2 * side()};
    if (trial.one_in(2)) sides[trial.pick({0, 2})] = 1;
    const Value y =
        matmul(matrices(trial.pick({1, 3}), sides[0], sides[1]), matrices(3, sides[1], sides[2]));
    EXPECT_THAT(trial.check({y}, kInF32), ElementsAre("cublas_product"));
    EXPECT_EQ(trial.copies(), 0);
  };
  for_each_seed(24, body, target(false));
}

TEST_F(GpuLibrary, CopiesAMatrixThatIsNotAligned) {
  Trial trial(0, target(false));
  const Value x = slice(plain_input(trial, {20, 33}), 1, 1, 33);
  EXPECT_THAT(trial.check({layer(trial, x, 24)}, kInF32), ElementsAre("cublas_product"));
  EXPECT_EQ(trial.copies(), 1);
}

TEST_F(GpuLibrary, KeepsANaNInF32) {
  Trial trial(0, target(false));
  const Tensor x = trial.random({20, 32});
  x.data<float>()[40] = NAN;
  EXPECT_THAT(trial.check({apply(ops::kRelu, layer(trial, trial.fixed_input(x), 24))}, kInF32),
              ElementsAre("cublas_product", "elementwise"));
}

TEST_F(GpuLibrary, LeavesTheExactGeluToOurKernel) {
  using enum ops::Unary::Kind;
  for (const ops::Unary activation : {ops::kRelu, ops::Unary{gelu_tanh}, ops::Unary{gelu}}) {
    Trial trial(0, target(true));
    const Value hidden = apply(activation, layer(trial, plain_input(trial, {20, 32}), 64));
    EXPECT_EQ(trial.check({layer(trial, hidden, 32)}, kInF16).contains("elementwise"),
              activation.kind == gelu);
  }
}

TEST_F(GpuLibrary, RunsAResidualBlockAsConvolutionsAlone) {
  const ops::Conv wide{{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}}}, pointwise{{{{1}, {1}}}};
  const ops::Conv stem{{{{7, 2, 1, 3, 3}, {7, 2, 1, 3, 3}}}};
  Trial trial(0, target(true));
  const Value x =
      apply(ops::kRelu, convolution(trial, plain_input(trial, {2, 3, 14, 12}), 32, stem));
  const Value y = apply(ops::kRelu, convolution(trial, x, 16, wide));
  const Value sum = apply(ops::kRelu, convolution(trial, y, 32, pointwise) + x);
  EXPECT_THAT(trial.check({reduce(ops::Reduce::Kind::mean, sum, {2, 3})}, kInF16),
              ElementsAre("cudnn_convolution", "reduce"));
  EXPECT_EQ(trial.copies(), 1) << "only the image is converted";
}

TEST_F(GpuLibrary, ConvolvesLinesImagesAndVolumesInTrueF32) {
  const std::vector<ops::Conv> convolutions{{{{{5, 2, 1, 2, 2}}}},
                                            {{{{3, 1, 2, 2, 2}, {2, 2, 1, 0, 0}}}, 2},
                                            {{{{2}, {3, 1, 1, 1, 1}, {1}}}}};
  for (const ops::Conv& conv : convolutions) {
    Trial trial(0, target(false));
    Shape shape{2, 24};
    while (shape.size() < 2 + conv.window.axes.size()) shape.push_back(trial.between(6, 9));
    EXPECT_THAT(trial.check({convolution(trial, plain_input(trial, shape), 32, conv)}, kInF32),
                ElementsAre("cudnn_convolution"));
  }
}

// As a transformer has them: [batches, positions, heads, features], with the middle two swapped.
Value heads_of(Trial& trial, Value tokens, int64_t heads) {
  const Shape shape = to_shape(tokens.shape());
  const Value features = layer(trial, tokens, heads * 32);
  return transpose(reshape(features, Shape{shape[0], shape[1], heads, 32}), {0, 2, 1, 3});
}

TEST_F(GpuLibrary, FusesAttentionWithItsPaddingAndSharedHeads) {
  Trial trial(0, target(true));
  const Value tokens = plain_input(trial, {2, 24, 16});
  const Tensor mask = trial.random({2, 1, 1, 1, 24});
  std::fill_n(mask.data<float>() + 15, 9, std::numeric_limits<float>::lowest());
  const Value q = reshape(heads_of(trial, tokens, 4), Shape{2, 2, 2, 24, 32});
  const Value k = unsqueeze(transpose(heads_of(trial, tokens, 2), {0, 1, 3, 2}), {2});
  const Value v = unsqueeze(heads_of(trial, tokens, 2), {2});
  const Value y = trial.graph().add(ops::Attention{0.1F}, {q, k, v, trial.fixed_input(mask)});
  EXPECT_TRUE(trial.check({y}, kInF16).contains("cudnn_attention"));
}

TEST_F(GpuLibrary, JoinsProjectionsWithAndWithoutBiases) {
  Trial trial(0, target(true));
  const Value x = plain_input(trial, {20, 32}), shared = matmul(x, trial.weight({32, 8}));
  const Values parts{layer(trial, x, 16), matmul(x, trial.weight({32, 24})), shared,
                     shared + trial.weight({8})};
  EXPECT_TRUE(trial.check(parts, kInF16).contains("cublas_product"))
      << "the last is too small alone";
}

TEST_F(GpuLibrary, LeavesAttentionInF32ToOurKernel) {
  Trial trial(0, target(false));
  const Values inputs{plain_input(trial, {2, 8, 16}), plain_input(trial, {2, 16, 8}),
                      plain_input(trial, {2, 8, 16})};
  EXPECT_THAT(trial.check({trial.graph().add(ops::Attention{}, inputs)}, kInF32),
              ElementsAre("attention_16"));
}

}  // namespace
}  // namespace ferrule::testing
