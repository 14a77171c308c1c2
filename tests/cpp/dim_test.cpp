#include "graph/dim.hpp"

#include <cmath>

#include "dice.hpp"
#include "errors.hpp"

namespace ferrule::testing {
namespace {

Dim symbol(int64_t axis) { return Dim(Dim::Symbol{0, axis}); }

TEST(Dim, HasOneFormForEqualExpressions) {
  const Dim a = symbol(0), b = symbol(1);
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(floor_div(a * b * 768, b * 64), a * 12);
  EXPECT_EQ(floor_div(floor_div(a + 1, 2) + 1, 2), floor_div(a + 3, 4));
  EXPECT_EQ(min(a, a + 1), a);
  EXPECT_EQ(broadcast(broadcast(a, b).value(), a), broadcast(b, a));
  EXPECT_NE(a, b);
  EXPECT_NE(Dim::unknown(), Dim::unknown());
}

TEST(Dim, AgreesWithArithmeticOnAnyExpression) {
  Dice dice(0);
  for (int round = 0; round < 500; ++round) {
    const Shape lengths{dice.between(0, 9), dice.between(0, 9)};
    const int64_t constant = dice.between(-5, 5);
    std::vector<std::pair<Dim, int64_t>> known{
        {symbol(0), lengths[0]}, {symbol(1), lengths[1]}, {constant, constant}, {3, 3}};
    for (int step = 0; step < 4; ++step) {
      const auto [a, x] = known[dice.between(0, std::ssize(known) - 1)];
      const auto [b, y] = known[dice.between(0, std::ssize(known) - 1)];
      const auto quotient =
          y == 0
              ? 0
              : static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
      known.push_back(
          dice.pick<std::pair<Dim, int64_t>>({{a + b, x + y},
                                              {a - b, x - y},
                                              {a * b, x * y},
                                              {min(a, b), std::min(x, y)},
                                              {max(a, b), std::max(x, y)},
                                              {y == 0 ? 0 : floor_div(a, b), quotient}}));
      const auto& [dim, value] = known.back();
      ASSERT_EQ(dim.substitute([&](Dim::Symbol s) { return lengths[s.axis]; }).value(), value);
      ASSERT_TRUE(value >= 0 || !dim.is_non_negative());
    }
  }
}

TEST(Dim, GivesUpOnAnExpressionThatKeepsGrowing) {
  Dim dim = symbol(0);
  for (int layer = 0; layer < 200; ++layer) dim = min(dim * 2, symbol(1)) + floor_div(dim, 3);
  EXPECT_FALSE(dim.is_determined());
}

TEST(Dims, BroadcastUnlessTheyCertainlyCannot) {
  EXPECT_EQ(broadcast_shapes({symbol(0), 1, symbol(1)}, {4, 3}), (Dims{symbol(0), 4, 3}));
  EXPECT_ERROR(broadcast_shapes({2, 3}, {4}), "[2,3] and [4] do not broadcast");
}

}  // namespace
}  // namespace ferrule::testing
