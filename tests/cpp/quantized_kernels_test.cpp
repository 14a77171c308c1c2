// The steps on 8-bit codes, against the reference kernels. Scales are powers of two, so that the
// reference is exact too, ties included.
#include <gmock/gmock.h>

#include <cmath>

#include "ops/assembly.hpp"
#include "ops/integer_products.hpp"
#include "ops/pooling.hpp"
#include "ops/quantization.hpp"
#include "trial.hpp"

namespace ferrule::testing {
namespace {

using ::testing::Contains;
using ::testing::IsSubsetOf;

/// Quantised graphs for a trial.
class Coder {
 public:
  explicit Coder(Trial& trial) : trial_(trial) {}

  element::Type any_type() { return trial_.pick({element::u8, element::i8}); }

  /// Within `reach` of the middle code.
  Tensor bytes(element::Type type, const Shape& shape, int64_t reach = 128) {
    std::vector<int64_t> numbers(element_count(shape));
    for (int64_t& number : numbers) {
      number =
          trial_.between(-reach, std::min<int64_t>(reach, 127)) + (type == element::u8 ? 128 : 0);
    }
    return convert(make_tensor(shape, numbers), type);
  }
  Value constant(const Tensor& tensor) { return trial_.graph().add_constant(tensor); }
  Value number(double value) { return constant(make_tensor<float>({}, {float(value)})); }
  Value zero_point(element::Type type) {
    return constant(trial_.one_in(3) ? convert(make_tensor<int64_t>({}, {0}), type)
                                     : bytes(type, {}, 30));
  }
  Value codes(const Shape& shape) { return trial_.input(bytes(any_type(), shape)); }
  /// Large enough not to fold.
  Value weights(const Shape& shape) {
    return constant(bytes(any_type(), shape, trial_.pick({64, 65, 128})));
  }
  /// For the tensor or along one axis, and often the middle code.
  Value weight_zeros(Value weights, int64_t axis) {
    return constant(bytes(weights.type(), by_tensor_or_axis(weights, axis), trial_.pick({0, 9})));
  }

  Value reals(Value codes) {
    return trial_.graph().add(ops::Dequantize{}, {codes, number(0.25), zero_point(codes.type())});
  }
  Value real_weights(const Shape& shape, int64_t axis, double scale) {
    const Value w = weights(shape);
    const Shape scale_shape = by_tensor_or_axis(w, axis);
    std::vector<float> scales(element_count(scale_shape));
    for (float& each : scales) each = float(scale) * trial_.pick({0.5F, 1.0F});
    return trial_.graph().add(
        ops::Dequantize{}, {w, constant(make_tensor(scale_shape, scales)), weight_zeros(w, axis)});
  }
  /// Quarters, from -8 to 8.
  Value bias(const Shape& shape) {
    return cast(constant(bytes(element::i8, shape, 32)), element::f32) * 0.25;
  }

  Value quantized(Value x) {
    return trial_.graph().add(ops::Quantize{},
                              {x, number(trial_.pick({0.25, 0.5})), zero_point(any_type())});
  }
  Value round_trip(Value x) {
    const Value codes = quantized(x);
    return trial_.graph().add(ops::Dequantize{}, {codes, codes.input(1), codes.input(2)});
  }
  Value perhaps_clipped(Value x) {
    if (trial_.one_in(2)) return x;
    return apply(trial_.pick<ops::Unary>({ops::kRelu, {ops::Unary::Kind::clip, -3.3F, 6}}), x);
  }

  /// Any epilogue that a layer takes, for a result whose channels are on this axis.
  Value with_epilogue(Value y, int64_t axis) {
    const Shape shape = trial_.actual_shape(y);
    Shape by_channel(shape.size(), 1);
    by_channel[axis] = shape[axis];
    const auto residual = [&] { return reals(trial_.input(bytes(element::u8, shape))); };
    switch (trial_.between(0, 5)) {
      case 0:
        return perhaps_clipped(y * 0.5 + bias(by_channel) +
                               trial_.input(convert(bytes(element::i8, shape), element::f32)));
      case 1: return quantized(perhaps_clipped(y + residual()));
      case 2: return quantized(perhaps_clipped(residual() + round_trip(perhaps_clipped(y))));
      case 3: return quantized(round_trip(y) + bias(by_channel));
      case 4: {
        const Value x = round_trip(y);
        return quantized(x * round_trip(apply(ops::Unary::Kind::sigmoid, x) * 3));
      }
      default: return quantized(perhaps_clipped(y));
    }
  }

  ops::Window window(int64_t axes) {
    ops::Window window;
    while (std::ssize(window.axes) < axes) {
      const int64_t size = trial_.between(1, 3);
      window.axes.push_back({size, trial_.between(1, 2), trial_.one_in(4) ? 2 : 1,
                             trial_.between(0, size - 1), trial_.between(0, size - 1)});
    }
    return window;
  }
  Shape image_under(const ops::Window& window, int64_t channels) {
    Shape shape{trial_.between(1, 2), channels};
    for (const ops::WindowAxis& axis : window.axes) {
      shape.push_back(axis.extent() + axis.stride +
                      trial_.between(0, 12 / std::ssize(window.axes)));
    }
    return shape;
  }

 private:
  Shape by_tensor_or_axis(Value weights, int64_t axis) {
    if (trial_.one_in(3)) return {};
    Shape shape(weights.rank(), 1);
    shape[axis] = weights.shape()[axis].value();
    return shape;
  }

  Trial& trial_;
};

Shape filters_for(const ops::Conv& conv, int64_t channels, int64_t filters) {
  Shape shape{filters * conv.groups, channels};
  for (const ops::WindowAxis& axis : conv.window.axes) shape.push_back(axis.size);
  return shape;
}

// Brings the sums of a layer to about the range of its codes.
double weight_scale(int64_t depth) { return std::exp2(-7 - std::floor(std::log2(depth) / 2)); }

// Codes of i8 are turned into u8 and back where they enter and leave the graph.
void expect_only(const Names& ran, const std::string& kernel) {
  EXPECT_THAT(ran, Contains(kernel));
  EXPECT_THAT(ran, IsSubsetOf(Names{kernel, "int8_table"}));
}

TEST(QuantizedKernels, IntegerProductsAreExact) {
  for_each_seed(40, [](Trial& trial) {
    Coder coder(trial);
    const int64_t depth = trial.pick<int64_t>({0, 1, 7, 64, 130, 1001});
    const int64_t rows = trial.between(1, 20), columns = trial.between(1, 150);
    const Value a = coder.codes(trial.one_in(2) ? Shape{2, rows, depth} : Shape{rows, depth});
    const Value b = trial.pick({0, 1, 2}) == 0 ? coder.weights({depth, columns})
                    : trial.one_in(2)          ? coder.codes({3, 1, depth, columns})
                                               : transpose(coder.weights({columns, depth}), {1, 0});
    const Value sums = trial.graph().add(
        ops::IntegerMatMul{},
        {a, b, trial.input(coder.bytes(a.type(), {})), coder.weight_zeros(b, b.rank() - 1)});
    EXPECT_THAT(trial.check({sums}, 0), Contains("int8_product"));
  });
}

TEST(QuantizedKernels, NoSumSaturates) {
  for (const int64_t weight : {-128, -65, -64, 64, 65, 127}) {
    Trial trial(0);
    const auto filled = [](element::Type type, const Shape& shape, int64_t code) {
      return convert(make_tensor(shape, std::vector(element_count(shape), code)), type);
    };
    Graph& graph = trial.graph();
    const Value sums = graph.add(ops::IntegerMatMul{},
                                 {trial.input(filled(element::u8, {7, 4096}, 255)),
                                  graph.add_constant(filled(element::i8, {4096, 20}, weight)),
                                  graph.add_constant(filled(element::u8, {}, 0)),
                                  graph.add_constant(filled(element::i8, {}, 0))});
    EXPECT_EQ(trial.check({sums}, 0), Names{"int8_product"});
  }
}

TEST(QuantizedKernels, IntegerConvolutionsAreExact) {
  for_each_seed(50, [](Trial& trial) {
    Coder coder(trial);
    const ops::Conv conv{coder.window(trial.between(1, 3)), trial.pick({1, 1, 2, 6, 19})};
    const int64_t channels = trial.pick({1, 1, 3, 4, 18}), filters = trial.pick({1, 1, 2, 21});
    const Value x = coder.codes(coder.image_under(conv.window, channels * conv.groups));
    const Value w = coder.weights(filters_for(conv, channels, filters));
    const Value sums = trial.graph().add(
        ops::IntegerConv{conv}, {x, w, coder.zero_point(x.type()), coder.weight_zeros(w, 0)});
    const bool is_depthwise = conv.groups > 1 && channels == 1 && filters == 1;
    expect_only(trial.check({sums}, 0), is_depthwise ? "int8_depthwise" : "int8_direct");
  });
}

TEST(QuantizedKernels, AProductTakesItsWholeEpilogue) {
  for_each_seed(50, [](Trial& trial) {
    Coder coder(trial);
    const int64_t depth = trial.between(33, 99), columns = trial.between(2, 140);
    const Value x = coder.reals(coder.codes({2, trial.between(1, 30), depth}));
    const Value w =
        trial.one_in(2)
            ? coder.real_weights({depth, columns}, 1, weight_scale(depth))
            : transpose(coder.real_weights({columns, depth}, 0, weight_scale(depth)), {1, 0});
    expect_only(trial.check({coder.with_epilogue(matmul(x, w), 2)}, 0), "int8_product");
  });
}

TEST(QuantizedKernels, AConvolutionTakesItsWholeEpilogue) {
  for_each_seed(50, [](Trial& trial) {
    Coder coder(trial);
    const bool is_depthwise = trial.one_in(2);
    const ops::Conv conv{coder.window(2), is_depthwise ? trial.between(65, 100) : 1};
    const int64_t channels = is_depthwise ? 1 : trial.pick({3, 20});
    const Shape filters = filters_for(conv, channels, is_depthwise ? 1 : trial.between(22, 80));
    const Value x =
        coder.reals(coder.codes(coder.image_under(conv.window, channels * conv.groups)));
    const Value w =
        coder.real_weights(filters, 0, weight_scale(element_count(filters) / filters[0]));
    const Value y = trial.graph().add(conv, {x, w, coder.bias({filters[0]})});
    expect_only(trial.check({coder.with_epilogue(y, 1)}, 0),
                is_depthwise ? "int8_depthwise" : "int8_direct");
  });
}

TEST(QuantizedKernels, NarrowRowsAreFinishedTogether) {
  for_each_seed(40, [](Trial& trial) {
    Coder coder(trial);
    const int64_t depth = 64, columns = trial.pick({4, 8, 16, 32, 48});
    const Value x = coder.reals(coder.codes({trial.between(1, 30), depth}));
    // Zero points of the weights would give each row a term of its own.
    const Value w = trial.graph().add(
        ops::Dequantize{},
        {coder.constant(coder.bytes(element::i8, {depth, columns})),
         coder.number(weight_scale(depth)), coder.constant(coder.bytes(element::i8, {}, 0))});
    const Value y = coder.with_epilogue(matmul(x, w) + coder.bias({columns}), 1);
    expect_only(trial.check({y}, 0), "int8_product");
  });
}

TEST(QuantizedKernels, AResidualMayTurnOutToBroadcast) {
  for_each_seed(16, [](Trial& trial) {
    Coder coder(trial);
    const auto open = [&](int64_t rows, int64_t columns) {
      return coder.reals(trial.open_input(coder.bytes(element::u8, {rows, columns})));
    };
    const bool is_repeated = trial.one_in(2);
    Value y =
        matmul(open(is_repeated ? 1 : 5, 40), coder.real_weights({40, 9}, 1, weight_scale(40)));
    const bool has_codes = trial.one_in(2);
    y = coder.perhaps_clipped((has_codes ? coder.round_trip(y) : y) + open(is_repeated ? 5 : 1, 9));
    EXPECT_THAT(trial.check({has_codes ? coder.quantized(y) : y}, 0), Contains("int8_product"));
  });
}

TEST(QuantizedKernels, DynamicQuantizationIsPartOfItsOnlyReader) {
  for_each_seed(16, [](Trial& trial) {
    Coder coder(trial);
    const int64_t depth = 4 * trial.between(20, 70), readers = trial.between(1, 2);
    const Values x = trial.graph().add_node(ops::DynamicQuantize{},
                                            {trial.data({2, trial.between(1, 90), depth}) + 0.25});
    Values results;
    while (std::ssize(results) < readers) {
      const Value w = coder.weights({depth, 70});
      const Value sums =
          trial.graph().add(ops::IntegerMatMul{}, {x[0], w, x[2], coder.weight_zeros(w, 1)});
      const Value y = cast(sums, element::f32) * (x[1] * trial.weight({70}, 0.01F));
      results.push_back(apply(ops::Unary::Kind::gelu, trial.weight({70}) + y));
    }
    Names expected{"chain", "int8_product"};
    if (readers > 1) expected.insert("int8_dynamic");
    EXPECT_EQ(trial.check(results), expected);
  });
}

TEST(QuantizedKernels, PoolsStayInCodes) {
  for_each_seed(30, [](Trial& trial) {
    Coder coder(trial);
    ops::Window window = coder.window(trial.between(1, 3));
    for (ops::WindowAxis& axis : window.axes) axis.dilation = 1;
    window.ceil_mode = trial.one_in(3);
    const Value x = coder.reals(coder.codes(coder.image_under(window, trial.between(1, 90))));
    const auto pool = [&](ops::Pool::Kind kind) {
      return trial.graph().add(ops::Pool{kind, window}, {x});
    };
    Axes image = all_axes(x.rank());
    erase_if(image, [](int64_t axis) { return axis < 2; });
    using enum ops::Pool::Kind;
    Values results{coder.quantized(pool(max)), pool(average), pool(average_with_padding)};
    if (image.size() > 1) results.push_back(reduce(ops::Reduce::Kind::mean, x, image));
    expect_only(trial.check(results), "int8_pool");
  });
}

TEST(QuantizedKernels, CodesAreMovedAndNotTheirReals) {
  for_each_seed(12, [](Trial& trial) {
    Coder coder(trial);
    const Value a = coder.reals(coder.codes({2, 5, 7})), b = coder.reals(coder.codes({2, 7, 3}));
    const Value joined = concat({a, transpose(b, {0, 2, 1})}, 1);
    const Value padded = trial.graph().add(
        ops::Pad{}, {joined, integers(trial.graph(), {0, 1, 0, 0, 2, 1}), coder.number(1.5)});
    EXPECT_THAT(trial.check({coder.quantized(padded)}, 0), IsSubsetOf(Names{"int8_table"}));
  });
}

TEST(QuantizedKernels, ElementwiseOperatorsReadAndWriteCodes) {
  for_each_seed(24, [](Trial& trial) {
    Coder coder(trial);
    const Shape shape{2, trial.between(1, 70), trial.between(1, 70)};
    const Value a = coder.reals(coder.codes(shape));
    const Value b =
        trial.one_in(2) ? trial.data(shape, 40) : coder.reals(coder.codes({2, shape[1], 1}));
    using enum ops::Binary::Kind;
    const Value y = coder.perhaps_clipped(apply(trial.pick({add, subtract, multiply}), b, a));
    expect_only(trial.check({coder.quantized(y), a}, 0), "int8_map");
  });
}

TEST(QuantizedKernels, QuantizingSaturates) {
  for_each_seed(6, [](Trial& trial) {
    const Value x =
        trial.input(make_tensor<float>({9}, {ops::kInfinity, -ops::kInfinity, std::nanf(""), 3e9F,
                                             -3e9F, 1e5F, 0.125F, 0.25F, 0.75F}));
    expect_only(trial.check({Coder(trial).quantized(x)}, 0), "int8_map");
  });
}

}  // namespace
}  // namespace ferrule::testing
