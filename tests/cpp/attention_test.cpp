// The CPU's attention, against the reference kernel.
#include "ops/attention.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "devices/cpu/hardware.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::EndsWith;

constexpr float kLowest = std::numeric_limits<float>::lowest();
// Of the largest result. bf16 keeps 8 bits of each factor, which is 4e-3.
constexpr double kInt16Tolerance = 1e-3;

Names kernel_for(int64_t queries) { return {queries <= 4 ? "decoding" : "attention"}; }

/// One or two heads, whose tensors a test may edit before it checks them.
struct Heads {
  Trial& trial;
  int64_t count = trial.between(1, 2);
  int64_t queries = trial.between(1, 100), keys = trial.between(1, 300);
  int64_t depth = trial.between(1, 20), width = trial.between(1, 20);
  Tensor q = trial.random({count, queries, depth}, 2), k = trial.random({count, keys, depth}, 2);
  Tensor v = trial.random({count, keys, width});
  ops::Attention op{1 / std::sqrt(static_cast<float>(depth))};

  /// Padding at either end, the future, a window or scattered keys. Some queries may see none.
  Tensor visible() {
    const int64_t rows = trial.one_in(2) ? 1 : queries, kind = trial.between(0, 4);
    const int64_t cut = trial.between(0, keys), past = keys - queries;
    Tensor flags(element::boolean, {rows, keys});
    for (int64_t i = 0; i < rows * keys; ++i) {
      const int64_t key = i % keys, own = past + i / keys;
      const std::array shows{key < cut, key >= cut, key <= own, std::abs(key - own) < cut,
                             trial.one_in(2)};
      flags.data<bool>()[i] = shows[kind];
    }
    return flags;
  }
  Tensor addend(float hidden) {
    const Tensor flags = visible();
    Tensor terms = trial.random(flags.get_shape(), trial.pick({0.0F, 2.0F}));
    for (size_t i = 0; i < flags.get_size(); ++i) {
      if (!flags.data<bool>()[i]) terms.data<float>()[i] = hidden;
    }
    return terms;
  }
  std::vector<Tensor> any_masks() {
    op.zeroes_nan_weights = trial.one_in(3);
    op.filler = trial.pick({-INFINITY, kLowest, -3.0F});
    op.adds_mask_first = trial.one_in(2);
    std::vector<Tensor> masks;
    if (!trial.one_in(3)) masks.push_back(addend(trial.pick({-INFINITY, kLowest})));
    if (trial.one_in(2)) masks.push_back(visible());
    return masks;
  }
  void set_one(const Tensor& tensor, float value) const {
    tensor.data<float>()[trial.between(0, element_count(tensor.get_shape()) - 1)] = value;
  }

  Names check(const std::vector<Tensor>& masks, double tolerance = 2e-6) const {
    Values inputs{trial.input(q), transpose(trial.input(k), {0, 2, 1}), trial.input(v)};
    for (const Tensor& mask : masks) inputs.push_back(trial.input(mask));
    return trial.check({trial.graph().add(op, inputs)}, tolerance, 1);
  }
};

TEST(Attention, Matches) {
  for_each_seed(120, [](Trial& trial) {
    const Shape batch = trial.shape(trial.between(0, 2), 4);
    const int64_t queries = trial.between(1, trial.pick({3, 120})),
                  keys = trial.between(1, trial.pick({20, 150}));
    const int64_t depth = trial.between(1, 40);
    const auto operand = [&](int64_t rows, int64_t columns, float spread) {
      Shape shape = batch;
      for (int64_t& length : shape) length = trial.one_in(5) ? 1 : length;
      shape.insert(shape.end(), {rows, columns});
      return trial.data(shape, spread);
    };
    Values inputs{operand(trial.one_in(8) ? 1 : queries, depth, 2), operand(depth, keys, 2),
                  operand(keys, trial.between(1, 70), 1)};
    if (trial.one_in(2))
      inputs.push_back(operand(trial.pick<int64_t>({1, queries}), trial.one_in(8) ? 1 : keys, 3));
    const ops::Attention attention{1 / std::sqrt(static_cast<float>(depth))};
    EXPECT_THAT(trial.check({trial.graph().add(attention, inputs)}),
                Each(AnyOf(EndsWith("attention"), "decoding")));
  });
}

TEST(Attention, GivesZerosOrNansWhereEveryKeyIsMasked) {
  for (const bool zeroes : {false, true}) {
    Trial trial(0);
    const float lowest = std::numeric_limits<float>::lowest();
    const Value mask = trial.input(
        make_tensor<float>({3, 2}, {0, -INFINITY, -INFINITY, -INFINITY, lowest, lowest}));
    const Values inputs{trial.data({3, 4}), trial.data({4, 2}), trial.data({2, 5}), mask};
    EXPECT_EQ(trial.check({trial.graph().add(ops::Attention{1, zeroes}, inputs)}),
              Names{"decoding"});
  }
}

TEST(Attention, MatchesUnderAnyMasks) {
  for_each_seed(60, [](Trial& trial) {
    Heads heads{trial};
    heads.op.zeroes_masked_queries = trial.one_in(3);
    EXPECT_EQ(heads.check(heads.any_masks()), kernel_for(heads.queries));
  });
}

TEST(Attention, MatchesForAFewQueries) {
  for_each_seed(100, [](Trial& trial) {
    Heads heads{trial,
                trial.between(1, 3),
                trial.between(1, 4),
                trial.between(1, trial.pick({20, 700})),
                trial.between(1, 70),
                trial.between(1, 140)};
    heads.op.zeroes_masked_queries = trial.one_in(3);
    if (trial.one_in(8)) heads.set_one(trial.one_in(2) ? heads.q : heads.k, NAN);
    EXPECT_EQ(heads.check(heads.any_masks()), Names{"decoding"});
  });
}

TEST(Attention, MatchesOnMoreQueriesThanATaskTakes) {
  for_each_seed(3, [](Trial& trial) {
    Heads heads{trial, 1, 500, 140};
    heads.check(heads.any_masks());
  });
}

TEST(Attention, MatchesWhereAWindowHasLeftTheFirstKeysBehind) {
  for_each_seed(10, [](Trial& trial) {
    Heads heads{trial, 1, trial.between(5, 200), trial.between(400, 600)};
    const int64_t past = heads.keys - heads.queries, window = trial.between(1, 60);
    std::vector<float> mask(heads.queries * heads.keys, trial.pick({-INFINITY, kLowest}));
    for (int64_t query = 0; query < heads.queries; ++query) {
      std::fill_n(&mask[query * heads.keys + past + query - window], window, 0.0F);
    }
    mask[(heads.queries - 1) * heads.keys] = 0;  // The last query sees the first key too.
    heads.check({make_tensor({heads.queries, heads.keys}, mask)});
  });
}

TEST(Attention, KeepsWhatIsNotFiniteEvenIfItIsMasked) {
  for_each_seed(60, [](Trial& trial) {
    if (trial.one_in(2)) trial.allow_int16();
    Heads heads{trial};
    const float value = trial.pick({INFINITY, -INFINITY, NAN});
    if (trial.one_in(2)) heads.set_one(trial.pick({heads.q, heads.k}), value);
    if (trial.one_in(2)) heads.set_one(heads.v, NAN);
    heads.check(heads.any_masks(), kInt16Tolerance);
  });
}

TEST(Attention, CountsAMaskedKeyWhoseScoreOutweighsTheMask) {
  Trial trial(0);
  Heads heads{trial, 1, 20, 200, 1};
  std::fill_n(heads.q.data<float>(), heads.queries, 1.0F);
  heads.k.data<float>()[heads.keys - 1] = 20000;
  std::vector<float> mask(heads.keys, -10000);
  std::fill_n(mask.begin(), 10, 0.0F);
  heads.check({make_tensor({heads.keys}, mask)});
}

// Large enough for the paired product, on a CPU that has it.
Heads large_heads(Trial& trial) {
  Heads heads{trial, 1, trial.between(80, 96), trial.between(80, 160), trial.between(32, 40)};
  heads.op.scale /= 2;
  return heads;
}

TEST(Attention, MatchesInPairs) {
  Names kernels;
  for_each_seed(24, [&](Trial& trial) {
    Heads heads = large_heads(trial);
    if (trial.one_in(4)) heads.set_one(trial.pick({heads.q, heads.k}), trial.pick({INFINITY, NAN}));
    if (trial.one_in(4)) heads.set_one(heads.v, NAN);
    kernels.merge(heads.check(trial.one_in(2) ? heads.any_masks() : std::vector<Tensor>()));
  });
  const bool can_pair = cpu::available_instruction_sets().front().kernels->lanes == 16;
  EXPECT_EQ(kernels.contains("paired_attention"), can_pair);
}

TEST(Attention, KeepsItsAccuracyOnUnevenChannels) {
  for_each_seed(4, [](Trial& trial) {
    const Heads heads = large_heads(trial);
    for (size_t i = 0; i < heads.q.get_size(); i += heads.depth) heads.q.data<float>()[i] *= 1e4F;
    for (size_t i = 0; i < heads.k.get_size(); i += heads.depth) heads.k.data<float>()[i] /= 1e4F;
    heads.check({});
  });
}

TEST(Attention, IsNotDisturbedByHugeValuesWithoutWeight) {
  for_each_seed(8, [](Trial& trial) {
    const Heads heads = large_heads(trial);
    const bool is_masked = trial.one_in(2);
    const int64_t hidden = is_masked ? heads.keys - 10 : 1;
    std::fill_n(heads.v.data<float>(), hidden * heads.width, 1e6F);
    std::vector<float> mask(heads.keys, 0);
    std::fill_n(mask.begin(), hidden, kLowest);
    if (is_masked) return void(heads.check({make_tensor({heads.keys}, mask)}));
    for (size_t i = 0; i < heads.q.get_size(); i += heads.depth) heads.q.data<float>()[i] = 2;
    heads.k.data<float>()[0] = -1000;
    heads.check({});
  });
}

TEST(Attention, RunsInInt16OnRequest) {
  for_each_seed(30, [](Trial& trial) {
    trial.allow_int16();
    Heads heads{trial, 2, trial.between(24, 100), trial.between(24, 300), trial.between(1, 70)};
    EXPECT_THAT(heads.check(heads.any_masks(), kInt16Tolerance), Contains("int16_attention"));
  });
}

TEST(Attention, CannotOverflowInInt16) {
  for (const int64_t keys : {24, 128, 300}) {
    Trial trial(0);
    trial.allow_int16();
    Heads heads{trial, 1, 48, keys, 64};
    for (const Tensor& tensor : {heads.q, heads.k, heads.v}) {
      std::fill_n(tensor.data<float>(), tensor.get_size(), -1.0F);
    }
    std::fill_n(heads.k.data<float>(), heads.depth, -0.5F);
    EXPECT_THAT(heads.check({}, kInt16Tolerance), Contains("int16_attention"));
  }
}

TEST(Attention, StaysInF32WhereInt16WouldDrownTheScores) {
  Trial trial(0);
  trial.allow_int16();
  Heads heads{trial, 1, 48, 48, 16};
  for (int64_t row = 0; row < 48; ++row) {
    heads.q.data<float>()[row * heads.depth] = 0;
    heads.k.data<float>()[row * heads.depth] = 1e5;
  }
  heads.check({});
}

}  // namespace
}  // namespace ferrule::testing
