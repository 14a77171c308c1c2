#include "runtime/memory_planner.hpp"

#include <gtest/gtest.h>

#include "dice.hpp"

namespace ferrule::testing {
namespace {

TEST(MemoryPlanner, NeverOverlapsBlocksThatAreAliveTogether) {
  Dice dice(0);
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> blocks(dice.between(0, 40));
    for (Lifetime& block : blocks) {
      const int64_t first = dice.between(0, 30);
      block = {dice.between(1, 1000), first, first + dice.between(0, 8)};
    }
    const auto [offsets, total] = place_in_arena(blocks);
    for (size_t i = 0; i < blocks.size(); ++i) {
      ASSERT_EQ(offsets[i] % 64, 0);
      ASSERT_LE(offsets[i] + blocks[i].bytes, total);
      for (size_t j = 0; j < i; ++j) {
        ASSERT_TRUE(blocks[i].last_step < blocks[j].first_step ||
                    blocks[j].last_step < blocks[i].first_step ||
                    offsets[i] + blocks[i].bytes <= offsets[j] ||
                    offsets[j] + blocks[j].bytes <= offsets[i]);
      }
    }
  }
}

TEST(MemoryPlanner, RunsAChainInTwoBlocks) {
  std::vector<Lifetime> blocks(100);
  for (int64_t step = 0; step < 100; ++step) blocks[step] = {640, step, step + 1};
  EXPECT_EQ(place_in_arena(blocks).total_bytes, 2 * 640);
}

}  // namespace
}  // namespace ferrule::testing
