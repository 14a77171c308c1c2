// Each rewrite is seen to happen, and to keep the values.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "ops/assembly.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/views.hpp"
#include "passes/optimize.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using Kind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;
using Operators = std::vector<std::string_view>;

class Passes : public ::testing::Test, protected Trial {
 protected:
  Passes() : Trial(0) {}

  /// Checks the values, and returns the operators that are left.
  Operators optimized(const Values& outputs) {
    check(outputs);
    result = optimize(graph());
    Operators names;
    for (const Node& node : result->nodes()) {
      if (!node.inputs.empty()) names.push_back(node.op.name());
    }
    return names;
  }
  const Op& last_op() const { return result->outputs().front().node().op; }
  Value number(double value) { return scalar_like(x, value); }
  static Value mean(Value of) { return reduce(ops::Reduce::Kind::mean, of, {of.rank() - 1}); }
  Value softmax(Value of) { return graph().add(ops::Softmax{of.rank() - 1}, {of}); }

  const Value x = input(random({2, 3, 5, 8}, 3));
  std::unique_ptr<Graph> result;
};

TEST_F(Passes, FindGeluHoweverItIsGrouped) {
  const auto gate = [&](Value y) { return apply(Kind::erf, y) + 1; };
  const Value a = input(random({9}, 3)), b = input(random({9}, 3));
  const Values spellings{x * gate(x / number(std::numbers::sqrt2)) * 0.5,
                         a * 0.5 * gate(a * std::sqrt(0.5)),
                         b * (number(0.5) * gate(b / number(1.4142135)))};
  EXPECT_EQ(optimized(spellings), Operators(3, "Unary"));
  EXPECT_EQ(last_op(), ops::Unary{Kind::gelu});
}

TEST_F(Passes, LeaveAFormulaWithAnotherConstant) {
  EXPECT_EQ(optimized({x * (apply(Kind::erf, x * 0.707) + 1) * 0.5}).size(), 5);
}

TEST_F(Passes, LeaveAFormulaWhoseConstantAddsAxes) {
  const Value half = graph().add_constant(make_tensor<float>({1, 1, 1, 1, 1}, {0.5F}));
  EXPECT_EQ(optimized({x * (apply(Kind::erf, x * std::sqrt(0.5)) + 1) * half}).size(), 5);
}

TEST_F(Passes, FindTanhGelu) {
  const Value cubic = x + apply(BinaryKind::power, x, number(3)) * 0.044715;
  const Value y = x * 0.5 * (apply(Kind::tanh, cubic * std::sqrt(2 / std::numbers::pi)) + 1);
  EXPECT_EQ(optimized({y}), Operators{"Unary"});
  EXPECT_EQ(last_op(), ops::Unary{Kind::gelu_tanh});
}

TEST_F(Passes, FindHardSwishThroughMinAndMax) {
  const Value gate = apply(BinaryKind::min, apply(BinaryKind::max, x + 3, number(0)), number(6));
  EXPECT_EQ(optimized({x * gate / number(6)}), Operators{"Unary"});
  EXPECT_EQ(last_op(), ops::Unary{Kind::hard_swish});
}

TEST_F(Passes, KeepBoundsThatCross) {
  const Value y = apply(BinaryKind::min, apply(BinaryKind::max, x, number(2)), number(1));
  EXPECT_EQ(optimized({y}), Operators(2, "Unary"));
}

TEST_F(Passes, FindLayerNormWithItsAffine) {
  const Value centred = x - mean(x);
  const Value spread = apply(Kind::sqrt, mean(apply(BinaryKind::power, centred, number(2))) + 1e-5);
  EXPECT_EQ(optimized({centred / spread * weight({8}) + weight({1, 8})}), Operators{"LayerNorm"});
  EXPECT_EQ(last_op(), (ops::LayerNorm{1e-5F, true}));
}

TEST_F(Passes, FindLayerNormMultipliedOut) {
  const Value centred = x - mean(x);
  const Value factor = 1.0 / apply(Kind::sqrt, mean(centred * centred) + 1e-5) * weight({8});
  EXPECT_EQ(optimized({x * factor + (weight({8}) - mean(x) * factor)}), Operators{"LayerNorm"});
}

TEST_F(Passes, FindLayerNormOverTheChannels) {
  const auto over_channels = [](Value of) { return reduce(ops::Reduce::Kind::mean, of, {1}); };
  const Value centred = x - over_channels(x);
  const Value y = centred / apply(Kind::sqrt, over_channels(centred * centred) + 1e-5);
  EXPECT_EQ(optimized({y * weight({3, 1, 1}) + weight({1, 3, 1, 1})}),
            (Operators{"Transpose", "LayerNorm", "Transpose"}));
}

TEST_F(Passes, LeaveCentringAndAFactorAlongAnotherAxis) {
  const Value centred = x - reduce(ops::Reduce::Kind::mean, x, {1});
  const Value y = centred / apply(Kind::sqrt, mean(centred * centred) + 1e-5);
  EXPECT_EQ(optimized({y * weight({5, 1})}),
            (Operators{"Reduce", "Binary", "LayerNorm", "Binary"}));
}

TEST_F(Passes, FindRmsNorm) {
  const Value y = weight({8}) * (x * (1.0 / apply(Kind::sqrt, mean(x * x) + 1e-6)));
  EXPECT_EQ(optimized({y}), Operators{"LayerNorm"});
  EXPECT_EQ(last_op(), (ops::LayerNorm{1e-6F, false}));
}

TEST_F(Passes, FindAttentionWithItsScalesMaskAndNanGuard) {
  const Value scores = matmul(x * 0.5, input(random({2, 3, 8, 7})) * 0.5) / number(2);
  const Value weights = softmax(input(random({2, 1, 1, 7})) + scores);
  const Value is_number = apply(BinaryKind::equal, weights, weights);
  const Value is_nan = apply(BinaryKind::equal, is_number, scalar_like(is_number, 0));
  const Value y = matmul(select(is_nan, number(0), weights), input(random({2, 3, 7, 4})));
  EXPECT_EQ(optimized({y}), Operators{"Attention"});
}

TEST_F(Passes, FindAttentionScaledBeforeItsHeadsAreSplit) {
  const Value queries = transpose(reshape(input(random({5, 24})), Shape{5, 3, 8}), {1, 0, 2});
  const Value flat = input(random({7, 24})) * 0.125;
  const Value keys = transpose(reshape(flat, Shape{7, 3, 8}), {1, 2, 0});
  const Value y = matmul(softmax(matmul(queries, keys)), input(random({3, 7, 4})));
  EXPECT_EQ(std::ranges::count(optimized({y}), "Binary"), 0);
  EXPECT_EQ(last_op(), ops::Attention{0.125F});
}

TEST_F(Passes, FindAttentionWithAPositionBiasAndAMask) {
  const Value scores = matmul(x, input(random({8, 7}))) + weight({3, 5, 7});
  const Value y = matmul(softmax(input(random({2, 1, 1, 7})) + scores), input(random({7, 4})));
  EXPECT_EQ(optimized({y}), (Operators{"Binary", "Attention"}));
}

TEST_F(Passes, FindAttentionWhoseMaskIsAddedInAnotherShape) {
  const Value scores = matmul(reshape(x, Shape{6, 5, 8}), weight({6, 8, 7})) + weight({5, 7});
  const Value masked = reshape(scores, Shape{2, 3, 5, 7}) + input(random({2, 1, 5, 7}));
  const Value y = matmul(softmax(reshape(masked, Shape{6, 5, 7})), weight({6, 7, 4}));
  EXPECT_EQ(std::ranges::count(optimized({y}), "Softmax"), 0);
  EXPECT_EQ(last_op().name(), "Attention");
}

TEST_F(Passes, KeepSumsOnBothSidesOfASelectionApart) {
  const Value scores = matmul(x, input(random({8, 7}))) + weight({5, 7});
  const Value shows = apply(BinaryKind::less, input(random({5, 7})), number(0));
  const Value y = matmul(softmax(select(shows, scores, number(-1)) + weight({7})), weight({7, 4}));
  EXPECT_EQ(std::ranges::count(optimized({y}), "Attention"), 0);
}

TEST_F(Passes, MultiplyWithoutFlatteningTheLeadingAxes) {
  const Value flat = matmul(reshape(x, Shape{-1, 8}), weight({8, 4})) + weight({4});
  EXPECT_EQ(optimized({reshape(flat, concat({lengths_of(x, 0, 3), integers(graph(), {4})}, 0))}),
            (Operators{"MatMul", "Binary"}));
}

TEST(Narrowing, ComputesOnlyTheTokenThatIsRead) {
  for_each_seed(12, [](Trial& trial) {
    Graph& graph = trial.graph();
    const int64_t batch = 2, tokens = 9, features = 12, position = trial.pick({0, -1, 3});
    const Value x = trial.input(trial.random({batch, tokens, features}));
    const auto linear = [&](Value y) {
      return matmul(y, trial.weight({features, features}, 0.3F)) + trial.weight({features});
    };
    const auto heads = [&](const Axes& order) {
      return transpose(reshape(linear(x), Shape{-1, tokens, 3, 4}), order);
    };
    const Value mixed =
        graph.add(ops::Attention{}, {heads({0, 2, 1, 3}), heads({0, 2, 3, 1}), heads({0, 2, 1, 3}),
                                     trial.weight({tokens, tokens})});
    const Value y =
        x + linear(reshape(transpose(mixed, {0, 2, 1, 3}), Shape{-1, tokens, features}));
    const Value z = y + linear(apply(Kind::gelu, linear(graph.add(ops::LayerNorm{1e-5F}, {y}))));
    trial.check({slice(z, 1, position, position < 0 ? INT64_MAX : position + 1)});

    const auto is_whole_product = [&](const Node& node) {
      return node.op.name() == "MatMul" && node.output().shape()[1] == tokens;
    };
    EXPECT_EQ(std::ranges::count_if(optimize(graph)->nodes(), is_whole_product), 2);  // K and V
  });
}

TEST(Narrowing, KeepsTheValuesWhereAnAxisTurnsOutToBeBroadcast) {
  for_each_seed(40, [](Trial& trial) {
    const auto operand = [&] { return trial.open_input(trial.random({trial.pick({1, 5}), 5})); };
    const Value y =
        apply(Kind::tanh, matmul(operand() * operand(), trial.weight({5, 5})) + operand());
    const int64_t position = trial.between(-2, 2);
    trial.check(
        {slice(y, trial.between(0, 1), position, position == -1 ? INT64_MAX : position + 1)}, 2e-6,
        1);
  });
}

TEST_F(Passes, LeaveAttentionWhoseWeightsAreAnOutput) {
  const Value weights = softmax(matmul(x, input(random({8, 7}))));
  EXPECT_EQ(optimized({matmul(weights, input(random({7, 4}))), weights}),
            (Operators{"MatMul", "Softmax", "MatMul"}));
}

TEST_F(Passes, FoldPaddingAndBatchNormIntoAConvolution) {
  const Value padded =
      graph().add(ops::Pad{}, {x, integers(graph(), {0, 0, 1, 0, 0, 0, 2, 1}), number(0)});
  const Value conv = graph().add(ops::Conv{{{{3}, {3}}}}, {padded, weight({4, 3, 3, 3})});
  EXPECT_EQ(optimized({conv * weight({4, 1, 1}) + weight({1, 4, 1, 1})}), Operators{"Conv"});
}

TEST_F(Passes, MergeParallelConvolutionsAndANormalisedShortcut) {
  const auto branch = [&](ops::WindowAxis down, ops::WindowAxis across) {
    return graph().add(ops::Conv{{{down, across}}},
                       {x, weight({3, 3, down.size, across.size}), weight({3})});
  };
  const Value shortcut = x * weight({3, 1, 1}) + weight({3, 1, 1});
  const Value y = shortcut + branch({1}, {1}) + branch({3, 1, 2, 2, 2}, {5, 1, 1, 1, 3}) +
                  branch({1}, {3, 1, 1, 0, 2});
  EXPECT_EQ(optimized({y}), Operators{"Conv"});
}

TEST_F(Passes, MergeAPlainShortcutOnlyIntoADepthwiseConvolution) {
  const ops::Window window{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}};
  const Value y = graph().add(ops::Conv{window, 3}, {x, weight({3, 1, 3, 3})}) + x;
  EXPECT_EQ(optimized({graph().add(ops::Conv{window}, {y, weight({3, 3, 3, 3})}) + y}),
            (Operators{"Conv", "Conv", "Binary"}));
}

TEST_F(Passes, LeaveBranchesWhoseTapsDoNotCoincide) {
  const Value a = graph().add(ops::Conv{{{{1}, {2, 1, 2, 1, 1}}}}, {x, weight({4, 3, 1, 2})});
  const Value b = graph().add(ops::Conv{{{{1}, {1}}}}, {x, weight({4, 3, 1, 1})});
  EXPECT_EQ(optimized({a + b}), (Operators{"Conv", "Conv", "Binary"}));
}

TEST_F(Passes, MoveABatchNormAndAnActivationBeforeAConcat) {
  const auto part = [&](int64_t filters) {
    return graph().add(ops::Conv{{{{1}, {1}}}}, {x, weight({filters, 3, 1, 1})});
  };
  const Value y = concat({part(2), part(3)}, 1) * weight({5, 1, 1}) + weight({1});
  Operators left = optimized({y * apply(Kind::sigmoid, y)});
  std::ranges::sort(left);
  EXPECT_EQ(left, (Operators{"Concat", "Conv", "Conv", "Unary", "Unary"}));
}

TEST_F(Passes, LeaveAFactorThatIsNotByChannel) {
  const Value conv = graph().add(ops::Conv{{{{1}, {1}}}}, {x, weight({8, 3, 1, 1})});
  EXPECT_EQ(optimized({conv * weight({8})}), (Operators{"Conv", "Binary"}));
}

TEST_F(Passes, LeavePaddingBeforeAMaxPool) {
  const Value padded =
      graph().add(ops::Pad{}, {x - 5, integers(graph(), {0, 0, 1, 1, 0, 0, 1, 1}), number(0)});
  const Value y = graph().add(ops::Pool{ops::Pool::Kind::max, {{{3}, {3}}}}, {padded});
  EXPECT_EQ(optimized({y}), (Operators{"Binary", "Pad", "Pool"}));
}

TEST_F(Passes, FoldShapeArithmeticAndDropWhatChangesNothing) {
  const Value same_shape =
      concat({lengths_of(x, 0, 2), integers(graph(), {-1}), lengths_of(x, 3, 4)}, 0);
  const Value y = transpose(transpose(reshape(x, same_shape), {1, 2, 3, 0}), {3, 0, 1, 2});
  EXPECT_EQ(optimized({apply(Kind::abs, y * 1)}), Operators{"Unary"});
}

TEST_F(Passes, KeepAReversal) {
  const auto vector = [&](int64_t value) { return integers(graph(), {value}); };
  const Value y = graph().add(ops::Slice{{3}}, {x, vector(-1), vector(INT64_MIN), vector(-1)});
  EXPECT_EQ(optimized({y}), Operators{"Slice"});
}

TEST_F(Passes, ComputeARepeatedExpressionOnce) {
  EXPECT_EQ(optimized({apply(Kind::tanh, x * 2) + apply(Kind::tanh, x * 2)}),
            (Operators{"Binary", "Unary", "Binary"}));
}

}  // namespace
}  // namespace ferrule::testing
