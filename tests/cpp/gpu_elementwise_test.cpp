#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "gpu_target.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using Kind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;

// Enough copies to be worth fusing.
template <class T>
Tensor repeated(const std::vector<T>& numbers, const Shape& shape) {
  std::vector<T> elements(element_count(shape));
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = numbers[i % numbers.size()];
  return make_tensor(shape, elements);
}

const std::vector<float> kReals{
    -ops::kInfinity, -100,         -2.5F, -1, -0.3F, 0, 0.5F, 1, 1.5F, 7, 3e9F,
    ops::kInfinity,  std::nanf("")};

TEST(GpuElementwise, UnaryOperatorsMeanWhatTheirReferenceKernelsDo) {
  // Those with a formula of their own; the others are one call.
  for (const Kind kind : {Kind::sign, Kind::clip, Kind::elu, Kind::gelu, Kind::gelu_tanh,
                          Kind::hard_sigmoid, Kind::hard_swish, Kind::round, Kind::softplus}) {
    SCOPED_TRACE(static_cast<int>(kind));
    for_each_gpu_seed(1, [&](Trial& trial) {
      trial.check_each(apply({kind, 0.25F, 0.75F}, trial.input(repeated(kReals, {130}))), 2e-6, 1);
    });
  }
}

TEST(GpuElementwise, IntegersWrapAndDivideAsOnTheCpu) {
  constexpr int32_t least = std::numeric_limits<int32_t>::min();
  for_each_gpu_seed(1, [&](Trial& trial) {
    const Value a = trial.input(repeated<int32_t>({least, -7, -1, 0, 1, 7, 1 << 30}, {7, 1}));
    const Value b = trial.input(repeated<int32_t>({least, -3, -1, 1, 2, 31, 32}, {14}));
    Values results;
    using enum BinaryKind;
    for (const BinaryKind kind : {multiply, divide, modulo, power, shift_left, shift_right}) {
      results.push_back(apply(kind, a, b));
    }
    trial.check(results, 0);
  });
}

TEST(GpuElementwise, CastsRoundAndSaturateAsOnTheCpu) {
  for_each_gpu_seed(1, [&](Trial& trial) {
    const Value x = trial.input(repeated(kReals, {130}));
    const Value rounded = cast(cast(cast(x, element::bf16), element::f16), element::f32);
    trial.check({cast(x, element::i32), cast(x, element::u8), cast(x, element::f16), rounded}, 0);
  });
}

TEST(GpuElementwise, AChainIsOneKernelThatServesEveryLength) {
  size_t after_first = 0;
  for_each_gpu_seed(8, [&](Trial& trial) {
    const int64_t rows = trial.between(9, 90), columns = trial.between(8, 70);
    const Value x = trial.input(trial.random({rows, columns}));
    const Value is_low = apply(BinaryKind::less, x, trial.weight({columns}));
    EXPECT_EQ(trial.check({select(is_low, apply(Kind::tanh, x * 3), x)}), Names{"elementwise"});
    if (after_first == 0) after_first = kernels_compiled();
    EXPECT_EQ(kernels_compiled(), after_first);
  });
  EXPECT_GT(after_first, 0);
}

}  // namespace
}  // namespace ferrule::testing
