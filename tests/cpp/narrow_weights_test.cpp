// Products on weights of 16 bits and fewer, against the reference kernels.
#include <gmock/gmock.h>

#include <cmath>

#include "base/arithmetic.hpp"
#include "base/narrow_types.hpp"
#include "devices/cpu/hardware.hpp"
#include "ops/indexing.hpp"
#include "ops/packed_codes.hpp"
#include "ops/quantization.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::StartsWith;

constexpr double kInt16Error = 1e-3;  // of the largest result

/// Makes matrices of one depth, in any of the ways that a model stores them.
struct Encoder {
  Trial& trial;
  int64_t depth = trial.between(33, trial.pick({70, 300, 900}));

  Value constant(const Tensor& tensor, element::Type type = element::f32) const {
    return trial.graph().add_constant(convert(tensor, type));
  }
  // Often stored the other way round, as for Gemm's transB.
  Value matrix(const Tensor& elements, element::Type type) const {
    if (trial.one_in(2)) return constant(elements, type);
    const Value stored =
        constant(clone(with_view(elements, view_of(elements).transposed({1, 0}))), type);
    return transpose(stored, {1, 0});
  }
  Tensor whole_numbers(const Shape& shape, int64_t least, int64_t most) const {
    Tensor numbers(element::f32, shape);
    std::generate_n(numbers.data<float>(), numbers.get_size(),
                    [&] { return static_cast<float>(trial.between(least, most)); });
    return numbers;
  }
  Value scales(const Shape& shape) const {
    const element::Type precision = trial.pick({element::f32, element::f16, element::bf16});
    return constant(convert(trial.random(shape, trial.pick({0.1F, 1e-4F})), precision));
  }

  Value packed(int64_t columns, int least_bits = 32) const {
    return packed({trial.pick({2, 4, 8}), trial.pick({8, 16, 32, 128}), depth, least_bits},
                  columns);
  }
  Value packed(const ops::DequantizePacked& op, int64_t columns) const {
    const Shape blocks{ceil_div(depth, op.block_size), columns};
    const int64_t middle = 1 << (op.bits - 1);
    const Value zeros = trial.pick({constant(whole_numbers({}, middle, middle)),
                                    constant(whole_numbers(blocks, 0, 2 * middle - 1)),
                                    constant(trial.random(blocks)) + static_cast<double>(middle)});
    const Tensor bytes = whole_numbers({blocks[0] * op.block_size * op.bits / 8, columns}, 0, 255);
    return trial.graph().add(op, {matrix(bytes, element::u8), scales(blocks), zeros});
  }

  Value codes(int64_t columns) const {
    using namespace element;
    const Type type = trial.pick({u8, i8, u4, i4, u2, i2});
    const int64_t count = 1 << bit_width(type);
    const int64_t least = type == i8 || type == i4 || type == i2 ? -count / 2 : 0;
    const int64_t block_size = trial.pick({1, 8, 24});
    const Shape shape = block_size > 1    ? Shape{ceil_div(depth, block_size), columns}
                        : trial.one_in(2) ? Shape{1, columns}
                                          : Shape{};
    const auto any = [&](const Shape& own) { return whole_numbers(own, least, least + count - 1); };
    return trial.graph().add(ops::Dequantize{0, block_size},
                             {matrix(any({depth, columns}), type), scales(shape),
                              constant(any(trial.one_in(2) ? shape : Shape{}), type)});
  }

  Value widened(const Tensor& elements) const {
    return trial.graph().add(
        ops::Dequantize{}, {matrix(elements, trial.pick({element::f16, element::bf16})),
                            constant(whole_numbers({}, 1, 1)), constant(whole_numbers({}, 0, 0))});
  }

  Value any(int64_t columns) const {
    const int64_t kind = trial.between(0, 2);
    return kind == 0   ? packed(columns)
           : kind == 1 ? codes(columns)
                       : widened(trial.random({depth, columns}));
  }
};

TEST(NarrowWeights, MultiplyAFewRows) {
  for_each_seed(80, [](Trial& trial) {
    const Encoder encoder{trial};
    const int64_t columns = trial.between(8, 100);
    const Value x = trial.data({trial.between(1, 2), trial.between(1, 2), encoder.depth});
    Value y = matmul(x, encoder.any(columns));
    if (trial.one_in(2)) y = y + trial.weight({columns});
    if (trial.one_in(2)) y = apply(ops::Unary::Kind::abs, y) + trial.data(trial.actual_shape(y));
    EXPECT_EQ(trial.check({y}), Names{"streamed_product"});
  });
}

TEST(NarrowWeights, MultiplyManyRows) {
  Names seen;
  for_each_seed(50, [&](Trial& trial) {
    const Encoder encoder{trial};
    const int64_t columns = trial.between(8, 150);
    Value y = matmul(trial.data({trial.between(5, 30), encoder.depth}), encoder.any(columns));
    if (trial.one_in(2)) y = apply(ops::Unary::Kind::abs, y + trial.weight({columns}));
    seen.merge(trial.check({y}, 4e-6));
  });
  EXPECT_THAT(seen, Each(AnyOf("expanded_product", "expanded_paired_product")));
}

TEST(NarrowWeights, UseInt16WhereTheModelOrTheUserAllows) {
  for_each_seed(20, [](Trial& trial) {
    const Encoder encoder{trial, trial.between(200, 900)};
    const int64_t columns = trial.between(130, 200);
    const bool is_in_model = trial.one_in(2);
    if (!is_in_model) trial.allow_int16();
    const Value weights = is_in_model ? encoder.packed(columns, 16) : encoder.any(columns);
    EXPECT_THAT(trial.check({matmul(trial.data({11, encoder.depth}), weights)}, kInt16Error),
                Contains("expanded_int16_product"));
  });
}

TEST(NarrowWeights, MeetRowsOfBytesWhereTheModelAllows) {
  Names seen;
  for_each_seed(40, [&](Trial& trial) {
    const Encoder encoder{trial};
    const ops::DequantizePacked op{trial.pick({2, 4}), trial.pick({32, 40, 128}), encoder.depth, 8};
    const int64_t rows = trial.between(5, 30), columns = trial.between(8, 150);
    const Value y = matmul(trial.data({rows, encoder.depth}), encoder.packed(op, columns));
    // Bytes round each element by up to 0.4% of its block's largest.
    seen.merge(trial.check({apply(ops::Unary::Kind::abs, y + trial.weight({columns}))}, 1e-2));
  });
  EXPECT_EQ(seen.contains("byte_product"), cpu::available_instruction_sets().front().has_vnni);
}

TEST(NarrowWeights, OfFourBitsMeetRowsOfAnySize) {
  for_each_seed(30, [](Trial& trial) {
    const Encoder encoder{trial, 96};
    const int64_t rows = trial.pick({1, 7});
    const Tensor x = trial.random({rows, 96}, trial.pick({1e-31F, 1e-20F, 1.0F, 1e31F}));
    std::fill_n(x.data<float>() + 32, 32, 0.0F);
    if (trial.one_in(3)) x.data<float>()[70] = trial.pick({INFINITY, NAN});
    const Value weights = encoder.packed({4, 32, 96, 8}, 40);
    trial.check({matmul(trial.input(x), weights)}, rows == 1 ? 2e-6 : 1e-2);
  });
}

TEST(NarrowWeights, AreMultipliedPlainlyWhereScalingWouldHarm) {
  for_each_seed(6, [](Trial& trial) {
    trial.allow_int16();
    const Encoder encoder{trial, 256};
    const Tensor x = trial.random({9, 256});
    Tensor weights = trial.random({256, 256});
    if (trial.one_in(2)) {
      x.data<float>()[300] = INFINITY;
    } else {
      for (int64_t i = 0; i < 256 * 256; ++i) weights.data<float>()[i] = i % 257 == 0 ? 1 : 0;
    }
    trial.check({matmul(trial.input(x), encoder.widened(weights))});
  });
}

TEST(NarrowWeights, WithOneLeftSideMakeOneProduct) {
  for_each_seed(20, [](Trial& trial) {
    const Encoder encoder{trial};
    const Value x = trial.data({trial.between(1, 8), encoder.depth});
    Values products;
    for (int i = 0; i < 4; ++i) {
      const int64_t columns = trial.pick({16, 32, 21});
      products.push_back(matmul(x, trial.one_in(4)
                                       ? encoder.any(columns)
                                       : encoder.widened(trial.random({encoder.depth, columns}))));
    }
    EXPECT_THAT(trial.check(products, 4e-6),
                Each(AnyOf(StartsWith("expanded"), "streamed_product")));
  });
}

TEST(NarrowWeights, AreFoundInFloatsThatUseOnly16Bits) {
  for (const element::Type precision : {element::f16, element::bf16, element::f32}) {
    Trial trial(0);
    const Value weights =
        Encoder{trial}.constant(convert(trial.random({300, 250}, 0.01F), precision));
    EXPECT_EQ(trial.check({matmul(trial.data({1, 300}), weights)}).count("streamed_product"),
              precision != element::f32);
  }
}

TEST(NarrowWeights, OfATableAreDecodedOnlyWhereLookedUp) {
  for_each_seed(20, [](Trial& trial) {
    const Encoder encoder{trial};
    const Value table = trial.one_in(2) ? encoder.any(40) : transpose(encoder.codes(40), {1, 0});
    const Value indices =
        trial.input(convert(encoder.whole_numbers({2, 3}, -30, 30), element::i64));
    EXPECT_THAT(trial.check({trial.graph().add(ops::Gather{0}, {table, indices})}),
                Contains("gather"));
  });
}

}  // namespace
}  // namespace ferrule::testing
