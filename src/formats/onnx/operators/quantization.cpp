#include "formats/onnx/operators/quantization.hpp"

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/conversion.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {
namespace {

Value add_dequantize(const ops::Dequantize& op, const Quantized& x) {
  require(!x.zero_point || x.zero_point.type() == x.codes.type(),
          "the codes are {}, but their zero point is {}", x.codes.type(),
          x.zero_point ? x.zero_point.type() : x.codes.type());
  return x.codes.graph().add(op, {x.codes, as_parameter(cast(x.scale, element::f32), x.codes),
                                  as_parameter(x.zero_point, x.codes)});
}

void require_blocks(Value parameter, Value x, int64_t axis, int64_t block_size) {
  require(block_size > 0 && block_size <= std::numeric_limits<int32_t>::max(),
          "expected a positive block_size of 32 bits, found {}", block_size);
  const Dim count = floor_div(x.shape()[axis] + (block_size - 1), block_size);
  require(parameter.rank() == x.rank() && may_equal(parameter.shape()[axis], count),
          "expected a scale or zero point for each block of {} on axis {} of {}, found {}",
          block_size, axis, x.shape(), parameter.shape());
}

bool is_narrow_weight(const Quantized& x) {
  return x.codes.constant() && x.scale.constant() && (!x.zero_point || x.zero_point.constant()) &&
         element::size_of(x.codes.type()) == 1 && !element::is_real(x.codes.type());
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

  /// Blocks keep their one scale.
  Value decode_weight(const Quantized& x) const {
    if (block_size == 0 || product(x.scale.shape()) == 1) {
      return add_dequantize({}, {x.codes, spread(x.scale, x.codes), spread(x.zero_point, x.codes)});
    }
    const int64_t blocked = resolve_axis(axis, x.codes.rank());
    require_blocks(x.scale, x.codes, blocked, block_size);
    return add_dequantize({blocked, block_size},
                          {x.codes, x.scale, scalar_if_single(x.zero_point)});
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
    if (ops::is_byte(type) && precision == element::f32) {
      return codes_of(cast(in[0], precision), granularity.spread(cast(in[1], precision), in[0]),
                      granularity.spread(in[2], in[0]));
    }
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
  const Quantized x{node.input(0), scale, node.optional_input(2)};
  if (is_narrow_weight(x)) return {cast(granularity.decode_weight(x), type)};
  return {precomputed({x.codes, x.scale, x.zero_point}, [&](const Values& in) {
    return cast(
        reals_of({in[0], granularity.spread(in[1], in[0]), granularity.spread(in[2], in[0])}),
        type);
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

Value dequantize(const Quantized& x) {
  return with_shape_of(x.codes, centered(x.codes, x.zero_point) * cast(x.scale, element::f32));
}

Value to_codes(Value steps, Value zero_point, bool saturate) {
  if (const Value codes = to_integer_codes(steps, zero_point)) return codes;
  const element::Type type = zero_point.type();
  require(element::is_real(type) && element::size_of(type) == 1, "cannot quantise to {}", type);
  // Adding a zero would lose the sign of another.
  return cast(is_all_zero(zero_point) ? steps : steps + cast(zero_point, steps.type()), type,
              {.saturate = saturate});
}

Quantized quantize_dynamically(Value x) {
  const Values results = x.graph().add_node(ops::DynamicQuantize{}, {x});
  return {results[0], results[1], results[2]};
}

Value as_parameter(Value parameter, Value x) {
  if (!parameter) return scalar_like(x, 0);
  if (parameter.rank() == 0 || parameter.rank() >= x.rank()) return parameter;
  return unsqueeze(parameter, all_axes(x.rank() - parameter.rank()));
}

Value reals_of(const Quantized& x) {
  if (!ops::is_byte(x.codes.type())) return dequantize(x);
  return add_dequantize({}, x);
}

Value codes_of(Value x, Value scale, Value zero_point) {
  if (!ops::is_byte(zero_point.type()) || x.type() != element::f32) {
    return with_shape_of(x, to_codes(x / scale, zero_point));
  }
  return x.graph().add(ops::Quantize{}, {x, as_parameter(scale, x), as_parameter(zero_point, x)});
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
  require_blocks(parameter, x, axis, block_size);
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

extern constexpr Family kQuantizingOperators = kQuantizingTable;

}  // namespace ferrule::onnx
