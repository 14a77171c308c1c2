// Products that share their input, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "devices/cpu/products/siblings.hpp"
#include "ops/normalization.hpp"
#include "passes/optimize.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;

// The number of products in each node that has any.
std::vector<size_t> family_sizes(const Graph& graph) {
  std::vector<size_t> sizes;
  const std::unique_ptr<Graph> fused = cpu::fuse(*optimize(graph));
  for (const Node& node : fused->nodes()) {
    if (node.op.name() == ops::MatMul::name) sizes.push_back(node.outputs.size());
  }
  return sizes;
}

Value dense_layer(Trial& trial, Value x, int64_t columns) {
  const int64_t depth = x.shape().back().value();
  const Value y =
      matmul(x, trial.weight({depth, columns}, 2 / std::sqrt(static_cast<float>(depth))));
  return trial.one_in(2) ? y + trial.weight({columns}) : y;
}

Value any_rows(Trial& trial) {
  return trial.data({trial.between(1, 2), trial.between(2, 40), trial.between(2, 200)});
}

TEST(SiblingProducts, AreOneStep) {
  for_each_seed(30, [](Trial& trial) {
    const bool is_int16 = trial.one_in(3);
    if (is_int16) trial.allow_int16();
    const Value x = any_rows(trial);
    Values outputs(trial.between(2, 3));
    for (Value& y : outputs) {
      y = dense_layer(trial, x, trial.between(2, trial.pick({20, 200})));
      if (trial.one_in(3)) y = apply(ops::Unary::Kind::gelu, y);
    }
    EXPECT_THAT(trial.check(outputs, is_int16 ? 1e-3 : 2e-6), Each(EndsWith("product")));
    EXPECT_THAT(family_sizes(trial.graph()), ElementsAre(outputs.size()));
  });
}

TEST(SiblingProducts, GateOneAnotherWithoutAPass) {
  for_each_seed(30, [](Trial& trial) {
    const Value x = any_rows(trial);
    const int64_t columns = trial.between(2, 200);
    Values sides{dense_layer(trial, x, columns), dense_layer(trial, x, columns)};
    Value& gate = sides[trial.between(0, 1)];
    gate = apply(ops::Unary::Kind::silu, gate);
    EXPECT_THAT(trial.check({sides[0] * sides[1]}), Each(EndsWith("product")));
    EXPECT_THAT(family_sizes(trial.graph()), ElementsAre(2));
  });
}

TEST(SiblingProducts, StayApartWhereOneWaitsForAnother) {
  Trial trial(0);
  const Value x = any_rows(trial), first = apply(ops::kRelu, dense_layer(trial, x, 30));
  const Value residual = trial.graph().add(ops::Softmax{2}, {first});
  trial.check({dense_layer(trial, x, 30) + residual});
  EXPECT_THAT(family_sizes(trial.graph()), ElementsAre(1, 1));
}

TEST(SiblingProducts, KeepTheirAccuracyWhereTheirChannelsAreScaledUnalike) {
  for_each_seed(4, [](Trial& trial) {
    const int64_t depth = 256, columns = 192;
    const Tensor x = trial.random({30, depth}), small = trial.random({depth, columns});
    for (size_t i = 0; i < x.get_size(); i += depth) x.data<float>()[i] *= 1e4F;
    for (float& weight : std::span(small.data<float>(), columns)) weight /= 1e4F;
    const Value rows = trial.input(x);
    const Value first = matmul(rows, trial.weight({depth, columns}));
    trial.check({first, matmul(rows, trial.graph().add_constant(small))});
  });
}

TEST(Gate, MayTurnOutToBroadcastAndComesBeforeALaterActivation) {
  for_each_seed(20, [](Trial& trial) {
    const auto side = [&] {
      return matmul(trial.open_input(trial.random({trial.pick({1, 7}), 9})), trial.weight({9, 20}));
    };
    const Value first = side(), gated = first * side();
    trial.check({apply(ops::kRelu, gated)});
  });
}

}  // namespace
}  // namespace ferrule::testing
