// Operators that take codes, and are some operator on the reals that those stand for.
#include "formats/onnx/operators/contrib_attention.hpp"
#include "formats/onnx/operators/delegation.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/quantization.hpp"
#include "formats/onnx/operators/recurrent.hpp"
#include "formats/onnx/operators/window.hpp"
#include "ops/integer_products.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {
namespace {

Value optional_scalar(Value x) { return x ? as_scalar(x) : x; }

// Three inputs in a row: the codes, their scale and their zero point.
Quantized quantized_input(NodeContext& node, size_t first) {
  return {node.input(first), node.input(first + 1), node.optional_input(first + 2)};
}

// The same with one scale for the whole tensor, as reals.
Value real_input(NodeContext& node, size_t first) {
  const Quantized x = quantized_input(node, first);
  return reals_of({x.codes, as_scalar(x.scale), optional_scalar(x.zero_point)});
}

// By the scale and the zero point in the inputs from `first` on. `like` has the default type.
Value quantized_output(NodeContext& node, size_t first, Value y, Value like) {
  const Value zero_point = node.optional_input(first + 1);
  return codes_of(y, as_scalar(node.input(first)),
                  zero_point ? as_scalar(zero_point) : scalar_like(like, 0));
}

// Of a product, which is in units of its factors' scales until here.
Value requantized_output(NodeContext& node, size_t first, Value sums, Value unit) {
  const Value steps = sums * (unit / scalar_if_single(node.input(first)));
  return codes_of(with_shape_of(sums, steps), scalar_like(steps, 1),
                  scalar_if_single(node.input(first + 1)));
}

// For a left factor, a vector of parameters goes down the rows.
Value by_row(Value parameter) {
  parameter = scalar_if_single(parameter);
  return parameter && parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

// By NumPy's rules for vectors and batches.
Value multiply_codes(Value a, Value a_zero, Value b, Value b_zero, element::Type type) {
  a_zero = by_row(a_zero);
  b_zero = scalar_if_single(b_zero);
  return multiply_arrays(a, b, [&](Value left, Value right) {
    if (type == element::f32 && !(ops::is_byte(a.type()) && ops::is_byte(b.type()))) {
      return matmul(centered(left, a_zero), centered(right, b_zero));
    }
    return a.graph().add(ops::IntegerMatMul{{}, type},
                         {left, right, as_parameter(a_zero, left), as_parameter(b_zero, right)});
  });
}

// A product's sums, and what one of their units is worth.
struct Product {
  Value sums;
  Value unit;

  Product(const Quantized& a, const Quantized& b)
      : sums(multiply_codes(a.codes, a.zero_point, b.codes, b.zero_point, element::f32)),
        unit(by_row(a.scale) * scalar_if_single(b.scale)) {}

  /// `bias` may be an empty handle.
  Value real(Value bias) const {
    return with_shape_of(sums, bias ? sums * unit + bias : sums * unit);
  }
};

Values lower_matmul_integer(NodeContext& node) {
  return {multiply_codes(node.input(0), node.optional_input(2), node.input(1),
                         node.optional_input(3), element::i32)};
}

Values lower_qlinear_matmul(NodeContext& node) {
  const Product product(quantized_input(node, 0), quantized_input(node, 3));
  return {requantized_output(node, 6, product.sums, product.unit)};
}

Values lower_qgemm(NodeContext& node) {
  const auto factor = [&](size_t first, std::string_view transposes) {
    Quantized x = quantized_input(node, first);
    require(x.codes.rank() == 2, "expected a matrix, found {}", x.codes.shape());
    if (node.flag(transposes)) x.codes = transpose(x.codes, {1, 0});
    return x;
  };
  Product product(factor(0, "transA"), factor(3, "transB"));
  if (const Value bias = node.optional_input(6)) {
    product.sums = with_shape_of(product.sums, product.sums + cast(bias, element::f32));
  }
  product.unit = scaled(product.unit, node.real("alpha", 1));
  if (node.optional_input(8)) return {requantized_output(node, 7, product.sums, product.unit)};
  if (const Value scale = node.optional_input(7)) product.unit = product.unit / as_scalar(scale);
  return {product.real({})};
}

Values lower_dynamic_quantize_matmul(NodeContext& node) {
  const Product product(quantize_dynamically(node.input(0)), quantized_input(node, 1));
  return {product.real(node.optional_input(4))};
}

Value as_f32(Value x) { return x ? cast(x, element::f32) : x; }

Values lower_matmul_integer_to_float(NodeContext& node) {
  const Product product({node.input(0), as_f32(node.input(2)), node.optional_input(4)},
                        {node.input(1), as_f32(node.input(3)), node.optional_input(5)});
  return {cast(product.real(as_f32(node.optional_input(6))), node.input(2).type())};
}

// The input's product is quantised as in DynamicQuantizeMatMul. The state stays real.
Values lower_dynamic_quantize_lstm(NodeContext& node) {
  // Both weights are [directions, rows, 4 * units], with parameters by direction or by column too.
  const auto weights = [&](size_t index, size_t parameters) -> Quantized {
    const Value codes = node.input(index);
    require(codes.rank() == 3, "expected weights with three axes, found {}", codes.shape());
    const auto by_column = [&](Value given) {
      const Value rows =
          reshape(given, concat({length_of(codes, 0), integers(node.graph(), {1, -1})}, 0));
      return expand(rows, length_of(codes, 2));
    };
    return {codes, by_column(node.input(parameters)), by_column(node.input(parameters + 1))};
  };
  const auto side_by_side = [](Value x) { return merge_axes(transpose(x, {1, 0, 2}), 1, 3); };
  const Quantized w = weights(1, 8);
  const Product product(quantize_dynamically(node.input(0)),
                        {side_by_side(w.codes), side_by_side(w.scale), side_by_side(w.zero_point)});
  return finish_lstm(node, product.real({}), dequantize(weights(2, 10)));
}

Values lower_qattention(NodeContext& node) {
  const Product product({node.input(0), as_f32(node.input(3)), node.optional_input(6)},
                        {node.input(1), as_f32(node.input(4)), node.optional_input(7)});
  Values results = finish_attention(node, {product.real(as_f32(node.input(2))),
                                           node.optional_input(5), as_f32(node.optional_input(8))});
  for (Value& result : results) result = cast(result, node.input(2).type());
  return results;
}

// Inputs 2 to 6 are the codes of three tables, of the scale and of the bias. Their scales start at
// input 8, and their zero points at 13.
Values lower_qembed_layer_normalization(NodeContext& node) {
  Values inputs{node.input(0), node.optional_input(1)};
  for (size_t i = 2; i < 7; ++i) {
    const Value codes = node.optional_input(i);
    inputs.push_back(codes ? Delegate("DequantizeLinear")(
                                 {codes, node.input(i + 6), node.optional_input(i + 11)})
                           : codes);
  }
  inputs.push_back(node.optional_input(7));
  return Delegate("EmbedLayerNormalization", 1, "com.microsoft")
      .with<float>(node, {"epsilon"})
      .lower(inputs, 2);
}

// Runs a layer on an image whose channels may be its last axis.
Value in_layout(NodeContext& node, Value x, const std::function<Value(Value)>& layer) {
  if (!node.flag("channels_last")) return layer(x);
  require(x.rank() > 2, "expected an image, found {}", x.shape());
  Axes to_first = all_axes(x.rank()), to_last = to_first;
  std::rotate(to_first.begin() + 1, to_first.end() - 1, to_first.end());
  std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  return transpose(layer(transpose(x, to_first)), to_last);
}

Value convolve_codes(NodeContext& node, Value x, Value x_zero, Value filters, Value filter_zero,
                     element::Type type) {
  const ops::Conv conv{window_of_filters(node, filters), node.integer("group", 1)};
  return x.graph().add(ops::IntegerConv{conv, type},
                       {x, filters, as_parameter(optional_scalar(x_zero), x),
                        as_parameter(along_axis(filter_zero, filters, 0), filters)});
}

Values lower_conv_integer(NodeContext& node) {
  return {convolve_codes(node, node.input(0), node.optional_input(2), node.input(1),
                         node.optional_input(3), element::i32)};
}

Values lower_qlinear_conv(NodeContext& node) {
  const Quantized x = quantized_input(node, 0), filters = quantized_input(node, 3);
  return {in_layout(node, x.codes, [&](Value image) {
    Value sums =
        convolve_codes(node, image, x.zero_point, filters.codes, filters.zero_point, element::f32);
    if (const Value bias = node.optional_input(8)) sums = sums + per_channel(as_f32(bias), sums);
    return requantized_output(node, 6, sums,
                              as_scalar(x.scale) * along_axis(filters.scale, sums, 1));
  })};
}

Values apply_to_reals(NodeContext& node, const Delegate& op) {
  const Value y = in_layout(node, real_input(node, 0), [&](Value x) { return op({x}); });
  return {quantized_output(node, 3, y, node.input(0))};
}

Values lower_qlinear_average_pool(NodeContext& node) {
  return apply_to_reals(node, Delegate("AveragePool")
                                  .with<Integers>(node, {"kernel_shape", "pads", "strides"})
                                  .with<int64_t>(node, {"ceil_mode", "count_include_pad"})
                                  .with<std::string>(node, {"auto_pad"}));
}

Values lower_qlinear_global_average_pool(NodeContext& node) {
  return apply_to_reals(node, Delegate("GlobalAveragePool"));
}

Values lower_qlinear_leaky_relu(NodeContext& node) {
  return apply_to_reals(node, Delegate("LeakyRelu").with<float>(node, {"alpha"}));
}

Values lower_qlinear_sigmoid(NodeContext& node) {
  return apply_to_reals(node, Delegate("Sigmoid"));
}

Values lower_qlinear_softmax(NodeContext& node) {
  return apply_to_reals(
      node, Delegate("Softmax", node.get<int64_t>("opset")).with<int64_t>(node, {"axis"}));
}

template <BinaryKind Kind>
Values qlinear_binary(NodeContext& node) {
  const Value y = apply(Kind, real_input(node, 0), real_input(node, 3));
  return {quantized_output(node, 6, y, node.input(0))};
}

Values lower_qlinear_where(NodeContext& node) {
  const Value y = select(node.input(0), real_input(node, 1), real_input(node, 4));
  return {quantized_output(node, 7, y, node.input(1))};
}

Values lower_qlinear_concat(NodeContext& node) {
  Values parts{real_input(node, 2)};
  for (size_t i = 5; i < node.input_count(); i += 3) parts.push_back(real_input(node, i));
  const Value y = Delegate("Concat").with<int64_t>(node, {"axis"})(parts);
  return {quantized_output(node, 0, y, node.input(2))};
}

constexpr Lowering kQuantizedLayerTable[] = {
    {"ConvInteger", lower_conv_integer},
    {"MatMulInteger", lower_matmul_integer},
    {"QLinearConv", lower_qlinear_conv},
    {"QLinearMatMul", lower_qlinear_matmul},
    {"com.microsoft.DynamicQuantizeLSTM", lower_dynamic_quantize_lstm},
    {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", lower_matmul_integer_to_float, Halves::kept},
    {"com.microsoft.QAttention", lower_qattention, Halves::kept},
    {"com.microsoft.QEmbedLayerNormalization", lower_qembed_layer_normalization},
    {"com.microsoft.QGemm", lower_qgemm},
    {"com.microsoft.QLinearAdd", qlinear_binary<BinaryKind::add>},
    {"com.microsoft.QLinearAveragePool", lower_qlinear_average_pool},
    {"com.microsoft.QLinearConcat", lower_qlinear_concat},
    {"com.microsoft.QLinearConv", lower_qlinear_conv},
    {"com.microsoft.QLinearGlobalAveragePool", lower_qlinear_global_average_pool},
    {"com.microsoft.QLinearLeakyRelu", lower_qlinear_leaky_relu},
    {"com.microsoft.QLinearMul", qlinear_binary<BinaryKind::multiply>},
    {"com.microsoft.QLinearSigmoid", lower_qlinear_sigmoid},
    {"com.microsoft.QLinearSoftmax", lower_qlinear_softmax},
    {"com.microsoft.QLinearWhere", lower_qlinear_where},
};

}  // namespace

extern constexpr Family kQuantizedLayerOperators = kQuantizedLayerTable;

}  // namespace ferrule::onnx
