// The paired product and int16, which scale their rows and columns.
#include <gmock/gmock.h>

#include <cmath>

#include "devices/cpu/hardware.hpp"
#include "ops/convolution.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;

// Each side rounds by up to half of 2^15.5 over the square root of a block's depth of 384.
constexpr double kInt16Tolerance = 4.3e-4;
constexpr double kF32Tolerance = 2e-6;

/// A product that is large enough to be scaled, in f32 or in int16.
class ScaledProduct : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr int64_t kDepth = 200, kColumns = 160;

  static bool is_int16() { return GetParam(); }
  static double tolerance() { return is_int16() ? kInt16Tolerance : kF32Tolerance; }

  /// `body` returns the kernels that ran, which must include the scaled form of `kernel`.
  static void for_each_seed(uint32_t count, const std::string& kernel,
                            const std::function<Names(Trial&)>& body) {
    if (!is_int16() && cpu::available_instruction_sets().front().kernels->lanes < 16) {
      GTEST_SKIP() << "the paired product needs AVX-512";
    }
    testing::for_each_seed(count, [&](Trial& trial) {
      if (is_int16()) trial.allow_int16();
      EXPECT_THAT(body(trial), Contains((is_int16() ? "int16_" : "paired_") + kernel));
    });
  }

  static Value product(Trial& trial, const Tensor& x, const Tensor& weights) {
    return matmul(trial.input(x), trial.graph().add_constant(weights));
  }
};

std::span<float> row_of(const Tensor& matrix, int64_t row) {
  const int64_t length = matrix.get_shape().back();
  return {matrix.data<float>() + row * length, static_cast<size_t>(length)};
}

void scale_row(const Tensor& matrix, int64_t row, float factor) {
  for (float& element : row_of(matrix, row)) element *= factor;
}

void scale_column(const Tensor& matrix, int64_t column, float factor) {
  for (int64_t row = 0; row < matrix.get_shape()[0]; ++row) row_of(matrix, row)[column] *= factor;
}

float power_of_ten(Trial& trial, int64_t most) {
  return std::pow(10.0F, static_cast<float>(trial.between(-most, most)));
}

TEST_P(ScaledProduct, MatchesOnAnySize) {
  for_each_seed(16, "product", [](Trial& trial) {
    const int64_t depth = trial.between(150, trial.pick({200, 200, 1700}));
    const Shape shape{trial.between(1, 2), trial.between(1, trial.pick({4, 25, 60})), depth};
    const int64_t columns = trial.between(150, 200);
    const Value x = apply(ops::kRelu, trial.data(shape, 2 / std::sqrt(static_cast<float>(depth))));
    Value y = matmul(x, trial.one_in(2) ? trial.weight({depth, columns})
                                        : transpose(trial.weight({columns, depth}), {1, 0}));
    y = y + trial.weight({columns}) + trial.data({shape[0], shape[1], columns});
    return trial.check({trial.one_in(2) ? y : apply({ops::Unary::Kind::gelu}, y)}, tolerance());
  });
}

TEST_P(ScaledProduct, MatchesOnPatches) {
  for_each_seed(8, "direct", [](Trial& trial) {
    const ops::WindowAxis axis{3, 2, 1, trial.between(0, 1), 1};
    const int64_t channels = trial.between(20, 100);
    const Values inputs{trial.data({1, channels, trial.between(9, 14), trial.between(3, 11)}),
                        trial.weight({trial.between(150, 170), channels, 3, 3})};
    return trial.check({trial.graph().add(ops::Conv{{{axis, axis}}}, inputs)}, tolerance());
  });
}

TEST_P(ScaledProduct, MatchesOnWinogradsPoints) {
  for_each_seed(2, "winograd_2x2", [](Trial& trial) {
    const ops::WindowAxis axis{3, 1, 1, 1, 1};
    const int64_t channels = trial.between(256, 260);
    const Tensor x = trial.random({2, channels, 6, 6});
    if (trial.one_in(2)) x.data<float>()[trial.between(0, 999)] = INFINITY;
    const Values inputs{trial.input(x), trial.weight({trial.between(256, 270), channels, 3, 3})};
    return trial.check({trial.graph().add(ops::Conv{{{axis, axis}}}, inputs)}, tolerance());
  });
}

TEST_P(ScaledProduct, MatchesOnWinogradsPointsAlongRows) {
  for_each_seed(2, "winograd_rows", [](Trial& trial) {
    constexpr double growth = 4.4;  // of rounding through the transforms of eight points, in RMS
    const ops::WindowAxis axis{7, 1, trial.between(1, 2), 3, 3};
    const int64_t channels = trial.between(128, 132);
    const Values inputs{trial.data({1, channels, 300}),
                        trial.weight({trial.between(256, 270), channels, 7})};
    return trial.check({trial.graph().add(ops::Conv{{{axis}}}, inputs)}, growth * tolerance());
  });
}

TEST_P(ScaledProduct, GivesWhatPlainSumsGiveForInfinitiesAndNans) {
  for_each_seed(8, "product", [](Trial& trial) {
    const Tensor x = trial.random({12, kDepth}), weights = trial.random({kDepth, kColumns});
    row_of(weights, 0)[0] = 0;
    for (const int64_t k : {int64_t{0}, trial.between(0, kDepth - 1)}) {
      row_of(x, trial.between(0, 2))[k] = trial.pick({INFINITY, -INFINITY, NAN});
    }
    return trial.check({apply(ops::kRelu, product(trial, x, weights))}, tolerance());
  });
}

TEST_P(ScaledProduct, GivesExactZerosForZeroRowsAndColumns) {
  for_each_seed(2, "product", [](Trial& trial) {
    const Tensor x = trial.random({12, kDepth}), weights = trial.random({kDepth, kColumns});
    scale_row(x, 3, 0);
    scale_column(weights, 5, 0);
    const Value y = product(trial, x, weights);
    return trial.check({y, slice(y, 0, 3, 4), slice(y, 1, 5, 6)}, tolerance());
  });
}

TEST_P(ScaledProduct, KeepsEachRowAccurateAtAnyMagnitude) {
  for_each_seed(12, "product", [](Trial& trial) {
    const Tensor x = trial.random({5, kDepth});
    const int64_t most = trial.pick({8, 25});
    for (int64_t row = 0; row < 5; ++row) scale_row(x, row, power_of_ten(trial, most));
    const Value y = product(trial, x, trial.random({kDepth, kColumns}, power_of_ten(trial, 10)));
    Values rows{y};
    for (int64_t row = 0; row < 5; ++row) rows.push_back(slice(y, 0, row, row + 1));
    return trial.check(rows, tolerance());
  });
}

TEST_P(ScaledProduct, KeepsEachColumnAccurateWithUnevenChannels) {
  for_each_seed(4, "product", [](Trial& trial) {
    const Tensor x = trial.random({40, kDepth}), weights = trial.random({kDepth, kColumns});
    for (int64_t k = 0; k < kDepth; ++k) {
      const float factor = trial.one_in(50) ? 1e-28F : power_of_ten(trial, 5);
      scale_column(x, k, 1 / factor);
      scale_row(weights, k, factor);
    }
    for (int64_t j = 0; j < kColumns; ++j) scale_column(weights, j, power_of_ten(trial, 4));
    const Value y = product(trial, x, weights);
    Values columns{y};
    for (int64_t j = 0; j < 8; ++j) columns.push_back(slice(y, 1, j, j + 1));
    return trial.check(columns, tolerance());
  });
}

TEST_P(ScaledProduct, IgnoresAChannelThatHasNoWeights) {
  for_each_seed(1, "product", [](Trial& trial) {
    const Tensor x = trial.random({12, kDepth}), weights = trial.random({kDepth, kColumns});
    scale_column(x, 7, 1e20F);
    scale_row(weights, 7, 0);
    return trial.check({product(trial, x, weights)}, tolerance());
  });
}

// A row that is parallel to a column has the largest sum. In one element, it has the largest pair.
TEST_P(ScaledProduct, CannotOverflow) {
  for (const int64_t depth : {150, 383, 768, 1536}) {
    for_each_seed(1, "product", [&](Trial& trial) {
      const Tensor weights = trial.random({kColumns, depth}), x(element::f32, {kColumns, depth});
      for (float& weight : std::span(weights.data<float>(), weights.get_size())) {
        weight = std::copysign(1.0F, weight);
      }
      std::ranges::fill(row_of(weights, 0), 1.0F);
      std::ranges::fill(row_of(weights, 1), -1.0F);
      for (const int64_t k : {0, 1}) {
        scale_row(weights, 2 + k, 1e-6F);
        row_of(weights, 2 + k)[k] = 1;
      }
      weights.copy_to(x);
      const Value columns = transpose(trial.graph().add_constant(weights), {1, 0});
      return trial.check({matmul(slice(trial.input(x), 0, 0, 10), columns)}, tolerance());
    });
  }
}

TEST_P(ScaledProduct, LeavesSelectionMatricesExact) {
  testing::for_each_seed(2, [](Trial& trial) {
    if (is_int16()) trial.allow_int16();
    const Tensor weights = trial.random({kDepth, kColumns}, 0);
    for (int64_t j = 0; j < kColumns; ++j) row_of(weights, trial.between(0, kDepth - 1))[j] = 1;
    EXPECT_EQ(trial.check({product(trial, trial.random({12, kDepth}), weights)}, 0),
              Names{"product"});
  });
}

TEST(ScaledConvolution, GivesWayToPlainTilesWhereMostTapsAreInThePadding) {
  for_each_seed(1, [](Trial& trial) {
    trial.allow_int16();
    const ops::WindowAxis axis{3, 1, 12, 12, 12};
    const Values inputs{trial.data({1, 64, 6, 6}), trial.weight({160, 64, 3, 3})};
    EXPECT_EQ(trial.check({trial.graph().add(ops::Conv{{{axis, axis}}}, inputs)}), Names{"direct"});
  });
}

TEST(PairedProduct, LetsOneHotRowsSelectWeightsExactly) {
  for_each_seed(2, [](Trial& trial) {
    const Tensor x = trial.random({23, 200}, 0);
    for (int64_t row = 0; row < 23; ++row) row_of(x, row)[trial.between(0, 199)] = 1;
    EXPECT_THAT(trial.check({matmul(trial.input(x), trial.weight({200, 160}))}, 0),
                IsSupersetOf({"product"}));
  });
}

INSTANTIATE_TEST_SUITE_P(Arithmetics, ScaledProduct, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "Int16" : "Paired"; });

}  // namespace
}  // namespace ferrule::testing
