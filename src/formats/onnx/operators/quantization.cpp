#include "formats/onnx/operators/quantization.hpp"

#include <algorithm>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/conversion.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "graph/deduce.hpp"
#include "ops/assembly.hpp"

namespace ferrule::onnx {
namespace {

// Clips to the range of an integer type that reals are quantised to.
std::optional<ops::Unary> saturation_of(element::Type type) {
  switch (type) {
    case element::u2: return {{UnaryKind::clip, 0, 3}};
    case element::i2: return {{UnaryKind::clip, -2, 1}};
    case element::u4: return {{UnaryKind::clip, 0, 15}};
    case element::i4: return {{UnaryKind::clip, -8, 7}};
    case element::u8: return {{UnaryKind::clip, 0, 255}};
    case element::i8: return {{UnaryKind::clip, -128, 127}};
    case element::u16: return {{UnaryKind::clip, 0, 65535}};
    case element::i16: return {{UnaryKind::clip, -32768, 32767}};
    default: return std::nullopt;
  }
}

Value round(Value x) { return apply(UnaryKind::round, x); }

bool is_zero(Value zero_point) {
  if (!zero_point) return true;
  return zero_point.constant() && std::ranges::all_of(to_vector<float>(zero_point.constant()),
                                                      [](float number) { return number == 0; });
}

// If `to_codes` has made the codes with this zero point, they need never be stored: what is left
// is to round and to clip. Only NaN, for which there is no code, comes out otherwise: as NaN.
Value centered_at_source(Value codes, Value zero_point) {
  const std::optional<ops::Unary> saturation = saturation_of(codes.type());
  if (!saturation || codes.op<ops::Cast>() == nullptr) return {};
  const Value clipped = codes.input(0);
  if (clipped.type() != element::f32 || clipped.node().op != *saturation) return {};
  const Value sum = clipped.input(0);
  if (sum.node().op != ops::Binary{BinaryKind::add}) return {};
  const Value steps = sum.input(0), added = sum.input(1);
  if (steps.node().op != ops::Unary{UnaryKind::round} || added.rank() != 0) return {};

  const std::optional<double> number = zero_point ? scalar_of(zero_point) : 0;
  const bool is_same = number ? scalar_of(added) == number
                              : added.op<ops::Cast>() != nullptr && added.input(0) == zero_point;
  if (!is_same) return {};
  return min(max(steps, scalar_like(added, saturation->alpha) - added),
             scalar_like(added, saturation->beta) - added);
}

Tensor compute(Value value) {
  if (value.constant()) return value.constant();
  const Node& node = value.node();
  std::vector<ValueInfo> inputs;
  std::vector<const ValueInfo*> pointers;
  inputs.reserve(node.inputs.size());
  pointers.reserve(node.inputs.size());
  for (const Value input : node.inputs) {
    pointers.push_back(&inputs.emplace_back(ValueInfo::of(compute(input))));
  }
  return evaluate(node.op, {pointers}, node.outputs)[value.index()];
}

// How the scale and the zero point of QuantizeLinear and DequantizeLinear apply to the data.
struct Granularity {
  int64_t axis;
  int64_t block_size;

  explicit Granularity(NodeContext& node)
      : axis(node.integer("axis", 1)), block_size(node.integer("block_size", 0)) {}

  Value spread(Value parameter, Value x) const {
    parameter = scalar_if_single(parameter);
    if (!parameter || parameter.rank() == 0) return parameter;
    if (block_size != 0) return over_blocks(parameter, x, resolve_axis(axis, x.rank()), block_size);
    if (x.rank() <= 1 && axis == 1) return as_scalar(parameter);
    return along_axis(parameter, x, resolve_axis(axis, x.rank()));
  }
};

element::Type type_attribute(NodeContext& node, std::string_view name, element::Type otherwise) {
  const int64_t code = node.integer(name, 0);
  return code == 0 ? otherwise : element_type(code);
}

Value divide_as(element::Type precision, Value x, Value scale) {
  if (precision == element::f8e8m0) precision = element::f32;
  if (!element::is_real(precision)) precision = element::f64;
  // Rounding an f32 quotient again gives what a division of 16-bit reals would.
  const element::Type wide = precision == element::f64 ? precision : element::f32;
  const auto rounded = [&](Value value) { return cast(cast(value, precision), wide); };
  return rounded(rounded(x) / rounded(scale));
}

Values lower_quantize(NodeContext& node) {
  const Value x = node.input(0), scale = node.input(1);
  Value zero_point = node.optional_input(2);
  const element::Type type =
      type_attribute(node, "output_dtype", zero_point ? zero_point.type() : element::u8);
  if (!zero_point) zero_point = cast(scalar_like(x, 0), type);
  require(zero_point.type() == type, "output_dtype is {}, but the zero point is {}", type,
          zero_point.type());
  const element::Type precision = type_attribute(node, "precision", scale.type());
  const bool saturate = node.flag("saturate", true);
  const Granularity granularity(node);
  return {precomputed({x, scale, zero_point}, [&](const Values& in) {
    const Value steps = divide_as(precision, in[0], granularity.spread(in[1], in[0]));
    return with_shape_of(in[0], to_codes(steps, granularity.spread(in[2], in[0]), saturate));
  })};
}

Values lower_dequantize(NodeContext& node) {
  const Value scale = node.input(1);
  const element::Type type = type_attribute(
      node, "output_dtype", scale.type() == element::f8e8m0 ? element::f32 : scale.type());
  require(element::is_real(type), "expected a real type to dequantise to, found {}", type);
  const Granularity granularity(node);
  return {precomputed({node.input(0), scale, node.optional_input(2)}, [&](const Values& in) {
    const Quantized x{in[0], granularity.spread(in[1], in[0]), granularity.spread(in[2], in[0])};
    return cast(dequantize(x), type);
  })};
}

Values lower_dynamic_quantize(NodeContext& node) {
  const Quantized y = quantize_dynamically(node.input(0));
  return {y.codes, y.scale, y.zero_point};
}

constexpr Lowering kQuantizingTable[] = {
    {"DequantizeLinear", lower_dequantize, Halves::kept},
    {"DynamicQuantizeLinear", lower_dynamic_quantize},
    {"QuantizeLinear", lower_quantize, Halves::kept},
    {"com.microsoft.DequantizeLinear", lower_dequantize, Halves::kept},
    {"com.microsoft.QuantizeLinear", lower_quantize, Halves::kept},
};

}  // namespace

Value centered(Value codes, Value zero_point) {
  require(!zero_point || zero_point.type() == codes.type(),
          "the codes are {}, but their zero point is {}", codes.type(),
          zero_point ? zero_point.type() : codes.type());
  if (const Value shortcut = centered_at_source(codes, zero_point)) return shortcut;
  if (is_zero(zero_point)) return cast(codes, element::f32);
  return precomputed({codes, zero_point}, [](const Values& in) {
    return with_shape_of(in[0], cast(in[0], element::f32) - cast(in[1], element::f32));
  });
}

Value dequantize(const Quantized& x) {
  return with_shape_of(x.codes, centered(x.codes, x.zero_point) * cast(x.scale, element::f32));
}

Value to_codes(Value steps, Value zero_point, bool saturate) {
  const element::Type type = zero_point.type();
  const Value offset = cast(zero_point, steps.type());
  if (const std::optional<ops::Unary> saturation = saturation_of(type)) {
    return cast(apply(*saturation, round(steps) + offset), type);
  }
  require(element::is_real(type) && element::size_of(type) == 1, "cannot quantise to {}", type);
  // Adding a zero would lose the sign of another.
  return cast(is_zero(zero_point) ? steps : steps + offset, type, {.saturate = saturate});
}

Quantized quantize_dynamically(Value x) {
  const Value zero = scalar_like(x, 0);
  const auto extreme = [&](ReduceKind kind) {
    return x.rank() == 0 ? x : as_scalar(reduce(kind, x, all_axes(x.rank())));
  };
  const Value low = min(extreme(ReduceKind::min), zero), high = max(extreme(ReduceKind::max), zero);
  const Value scale =
      select(equal(low, high), scalar_like(x, 1), (high - low) / scalar_like(x, 255));
  const Value zero_point = to_codes((zero - low) / scale, cast(zero, element::u8));
  return {to_codes(x / scale, zero_point), scale, zero_point};
}

Value scalar_if_single(Value parameter) {
  return parameter && product(parameter.shape()) == 1 ? as_scalar(parameter) : parameter;
}

Value along_axis(Value parameter, Value x, int64_t axis) {
  parameter = scalar_if_single(parameter);
  if (!parameter || parameter.rank() == 0) return parameter;
  require(parameter.rank() == 1 && axis >= 0 && axis < x.rank() &&
              may_equal(parameter.shape()[0], x.shape()[axis]),
          "expected one scale or zero point, or a vector of them for axis {} of {}, found {}", axis,
          x.shape(), parameter.shape());
  return along(axis, x.rank(), parameter);
}

Value over_blocks(Value parameter, Value x, int64_t axis, int64_t block_size) {
  if (!parameter) return {};
  require(block_size > 0 && block_size <= std::numeric_limits<int32_t>::max(),
          "expected a positive block_size of 32 bits, found {}", block_size);
  const Dim count = floor_div(x.shape()[axis] + (block_size - 1), block_size);
  require(parameter.rank() == x.rank() && may_equal(parameter.shape()[axis], count),
          "expected a scale or zero point for each block of {} on axis {} of {}, found {}",
          block_size, axis, x.shape(), parameter.shape());
  const Value length = length_of(x, axis), size = integers(x.graph(), {block_size});
  const auto shape_with = [&](Value repeats) {
    return concat({lengths_of(parameter, 0, axis), (length + (block_size - 1)) / size, repeats,
                   lengths_of(parameter, axis + 1, x.rank())},
                  0);
  };
  const Value repeated = expand(reshape(parameter, shape_with(integers(x.graph(), {1}))),
                                shape_with(min(size, length)));
  return slice(merge_axes(repeated, axis, axis + 2), axis, integers(x.graph(), {0}), length);
}

Value in_runs(Value x, int64_t axis, int64_t size) {
  Graph& graph = x.graph();
  const Value length = length_of(x, axis), run = integers(graph, {size});
  const Value count = (length + (size - 1)) / run;
  const Value pads =
      replace_at(integers(graph, Integers(2 * x.rank())), {x.rank() + axis}, count * run - length);
  return reshape(
      graph.add(ops::Pad{}, {x, pads, scalar_like(x, 0)}),
      concat({lengths_of(x, 0, axis), count, run, lengths_of(x, axis + 1, x.rank())}, 0));
}

Value with_shape_of(Value x, Value result) {
  require(std::ranges::equal(x.shape(), result.shape(), may_equal),
          "a scale or zero point does not suit the shape {}, but makes it {}", x.shape(),
          result.shape());
  return result.shape() == x.shape() ? result : reshape(result, shape_of(x));
}

Value precomputed(const Values& inputs, const std::function<Value(const Values&)>& formula) {
  if (std::ranges::any_of(inputs, [](Value input) { return input && !input.constant(); })) {
    return formula(inputs);
  }
  Graph scratch;
  Values copies = inputs;
  for (Value& copy : copies) {
    if (copy) copy = scratch.add_constant(copy.constant());
  }
  return inputs.front().graph().add_constant(compute(formula(copies)));
}

extern constexpr Family kQuantizingOperators = kQuantizingTable;

}  // namespace ferrule::onnx
