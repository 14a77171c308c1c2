// Which values a GPU keeps in f16, and that our kernels read and write them.
#include <gmock/gmock.h>

#include "devices/gpu/fusion.hpp"
#include "gpu_target.hpp"
#include "ops/attention.hpp"
#include "ops/convolution.hpp"
#include "ops/normalization.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

// A few roundings, each of up to 2^-11.
constexpr double kAfterRounding = 2e-3;

class GpuHalves : public ::testing::Test {
 protected:
  static gpu::Target in_half() {
    gpu::Target target = test_target();
    target.allows_f16 = true;
    return target;
  }

  Value given(const Shape& shape, float spread = 1) {
    return trial_.fixed_input(trial_.random(shape, spread));
  }
  Value linear(Value x, float spread = 0.3F) { return matmul(x, trial_.weight({32, 32}, spread)); }
  Value normalized(Value x) { return trial_.graph().add(ops::LayerNorm{}, {x}); }

  /// The operators whose results are in f16, in the graph that `check` has been given.
  std::vector<std::string> halves() {
    std::vector<std::string> names;
    const std::unique_ptr<Graph> graph = gpu::fuse(trial_.graph(), in_half());
    for (const Node& node : graph->nodes()) {
      const auto* fused = node.op.as<gpu::Fused>();
      if (fused != nullptr && fused->halves.stores) {
        names.emplace_back(fused->main.value_or(node.op).name());
      }
    }
    return names;
  }

  Trial trial_{0, in_half()};
};

using ::testing::ElementsAre;

TEST_F(GpuHalves, AreWhatConvolutionsPassOn) {
  const ops::Conv conv{{{{3, 1, 1, 1, 1}}}};
  const auto convolved = [&](Value x) {
    const Value filters = trial_.weight({12, x.shape()[1].value(), 3}, 0.3F);
    return apply(ops::kRelu, trial_.graph().add(conv, {x, filters}));
  };
  const Value first = convolved(given({1, 12, 20}));
  trial_.check({convolved(concat({first, convolved(first)}, 1))}, kAfterRounding);
  EXPECT_THAT(halves(), ElementsAre("Conv", "Conv")) << "and the output is in f32";
}

TEST_F(GpuHalves, LeaveAResidualStreamThatIsPastTheirRange) {
  Value stream = given({3, 32}, 1e6);
  for (int block = 0; block < 2; ++block) stream = stream + linear(normalized(stream), 3e4);
  trial_.check({normalized(stream)}, kAfterRounding);
  EXPECT_THAT(halves(), ElementsAre("LayerNorm", "LayerNorm"));
}

TEST_F(GpuHalves, FollowAResidualThatIsOne) {
  const Value x = normalized(given({3, 32}));
  trial_.check({normalized(x + linear(x))}, kAfterRounding);
  EXPECT_THAT(halves(), ElementsAre("LayerNorm", "MatMul"));
}

TEST_F(GpuHalves, StayFiniteUnderTheLowestMask) {
  const Tensor mask = trial_.random({3, 32});
  std::fill_n(mask.data<float>(), 32, std::numeric_limits<float>::lowest());
  const Value x = normalized(given({3, 32}));
  const Value logits = x + linear(x) + trial_.fixed_input(mask);
  trial_.check({trial_.graph().add(ops::Softmax{1}, {logits})}, kAfterRounding);
  EXPECT_THAT(halves(), ElementsAre("LayerNorm", "MatMul"));
}

TEST_F(GpuHalves, LeaveTheAnglesOfPositions) {
  const Value positions = apply(ops::Unary::Kind::round, given({50, 1}, 1e5));
  const Value angles = matmul(positions, trial_.weight({1, 16}));
  trial_.check({angles}, 1e-7);
  EXPECT_FALSE(gpu::suits_halves(trial_.graph()));
}

TEST_F(GpuHalves, TakeAttentionWithBothKindsOfMask) {
  const Value x = given({4, 32}), keys = given({9, 32});
  const Tensor visible = convert(convert(trial_.random({4, 9}, 3), element::i32), element::boolean);
  const Values inputs{linear(x), transpose(linear(keys), {1, 0}), linear(keys), given({4, 9}),
                      trial_.fixed_input(visible)};
  trial_.check({linear(trial_.graph().add(ops::Attention{0.2F}, inputs))}, kAfterRounding);
  EXPECT_THAT(halves(), ElementsAre("MatMul", "MatMul", "MatMul", "Attention"));
}

}  // namespace
}  // namespace ferrule::testing
