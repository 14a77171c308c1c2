// Operators whose weights are packed, and have a scale for each block.
#include <array>

#include "base/narrow_types.hpp"
#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/bit_packing.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/gguf.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/quantization.hpp"
#include "ops/packed_codes.hpp"

namespace ferrule::onnx {
namespace {

// The levels of bitsandbytes' two formats, by their quant_type: FP4 and NF4.
constexpr std::array<std::array<float, 16>, 2> kBnb4Levels{{
    {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
     -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    kNormalLevels,
}};

int bits_of(NodeContext& node) {
  const int64_t bits = node.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "expected 2, 4 or 8 bits, found {}", bits);
  return static_cast<int>(bits);
}

// Packed zero points are filled up to whole bytes in each row. Without any, it is the middle code.
Value unpack_zero_points(Value packed, int bits, Value scales) {
  if (!packed) return scalar_like(scales, 1 << (bits - 1));
  const int64_t last = scales.rank() - 1;
  const Value count = length_of(scales, last);
  const Value bytes = (count * bits + 7) / scalar_like(count, 8);
  const Value rows = reshape(packed, concat({lengths_of(scales, 0, last), bytes}, 0));
  return slice(unpack_bytes(rows, bits), last, integers(scales.graph(), {0}), count);
}

Values lower_matmul_n_bits(NodeContext& node) {
  const int64_t depth = node.count("K", 0), columns = node.count("N", 0);
  const int64_t block_size = node.count("block_size");
  const int bits = bits_of(node);
  require(block_size * bits % 8 == 0, "{} codes of {} bits are not whole bytes", block_size, bits);
  const int64_t blocks = ceil_div(depth, block_size);
  // The levels past that of f32 allow f16, bf16 and int8.
  const int64_t level = node.integer("accuracy_level", 0);
  const int least_bits = level == 4 ? 8 : level > 1 ? 16 : 32;
  node.require_default("weight_prepacked", 0);

  const auto zeros_of = [&](const Values& in) {
    return in[1] && element::is_real(in[1].type())
               ? reshape(in[1], {columns, blocks})
               : unpack_zero_points(in[1], bits, reshape(in[0], {columns, blocks}));
  };
  const auto keep_packed = [&](const Values& in) {
    const auto by_depth = [&](Value x, int64_t length) {
      return x.rank() == 0 ? x : transpose(reshape(x, {columns, length}), {1, 0});
    };
    return node.graph().add(
        ops::DequantizePacked{bits, block_size, depth, least_bits},
        {by_depth(in[0], blocks * block_size * bits / 8), by_depth(in[1], blocks),
         by_depth(precomputed({in[1], in[2]}, zeros_of), blocks)});
  };
  const auto decode = [&](const Values& in) {
    const Value packed = in[0], groups = in[3];
    const Value bytes = reshape(packed, {columns, blocks, block_size * bits / 8});
    const Value codes = unpack_bytes(bytes, bits), scales = reshape(in[1], {columns, blocks});
    const Value zeros = zeros_of({in[1], in[2]});
    const auto as_rows = [&](Value x) { return slice(merge_axes(x, 1, 3), 1, 0, depth); };
    // With g_idx, each position names its block.
    const auto spread = [&](Value parameter) {
      if (parameter.rank() == 0) return parameter;
      return groups ? take(parameter, 1, cast(slice(groups, 0, 0, depth), element::i64))
                    : unsqueeze(parameter, {2});
    };
    const Value rows = dequantize({groups ? as_rows(codes) : codes, spread(scales), spread(zeros)});
    return transpose(groups ? rows : as_rows(rows), {1, 0});
  };
  const Value a = node.input(0), packed = node.input(1), bias = node.optional_input(5);
  require(a.rank() > 0, "cannot multiply a scalar");
  const bool is_omitted = element_count(to_shape(packed.shape())) == 0;
  const Values stored{packed, node.input(2), node.optional_input(3), node.optional_input(4)};
  const bool stays_packed =
      !stored[3] && std::ranges::all_of(stored, [](Value x) { return !x || x.constant(); });
  const Value y =
      is_omitted
          ? expand(scalar_like(a, 0),
                   concat({lengths_of(a, 0, a.rank() - 1), integers(a.graph(), {columns})}, 0))
          : multiply_arrays(a, stays_packed ? keep_packed(stored) : precomputed(stored, decode));
  return {bias ? y + reshape(bias, Shape{columns}) : y};
}

Values lower_matmul_bnb4(NodeContext& node) {
  const Shape shape{node.count("N", 0), node.count("K", 0)};
  const int64_t block_size = node.count("block_size"), size = element_count(shape);
  const auto type = node.get<int64_t>("quant_type");
  require(type == 0 || type == 1, "expected a quant_type of 0 or 1, found {}", type);
  node.ignore({"training_mode"});  // it only keeps the weights from being stored decoded
  const auto level = [&](int byte, int position) {
    return kBnb4Levels[type][position == 0 ? byte / 16 : byte % 16];
  };
  const Value rows = precomputed({node.input(1), node.input(2)}, [&](const Values& in) {
    const Value bytes = reshape(in[0], Shape{ceil_div(size, 2)});
    const Value levels = slice(decode_bytes(bytes, 2, level), 0, 0, size);
    return reshape(levels * over_blocks(reshape(in[1], Shape{-1}), levels, 0, block_size), shape);
  });
  const Value weights = node.flag("transB", true) ? transpose(rows, {1, 0}) : rows;
  return {multiply_arrays(node.input(0), weights)};
}

// The table stays quantised: only what is gathered is decoded.
Values lower_gather_block_quantized(NodeContext& node) {
  const Value data = node.input(0), indices = cast(node.input(1), element::i64);
  const Value scales = node.input(2), zero_points = node.optional_input(3);
  const int64_t axis = resolve_axis(node.integer("gather_axis", 0), data.rank());
  const int64_t block_axis = resolve_axis(node.integer("quantize_axis", 1), data.rank());
  const bool is_packed = data.type() == element::u8;
  const int bits = is_packed ? bits_of(node) : 8;
  node.ignore({"bits"});  // the other types tell theirs
  require(bits == 8 || (axis != block_axis && axis != data.rank() - 1),
          "cannot gather along axis {}, which is packed or has the blocks", axis);

  Shape shape = to_shape(data.shape());
  shape.back() *= 8 / bits;
  const int64_t given_size = node.integer("block_size", 128);
  const int64_t block_size = given_size == 0 ? std::max<int64_t>(shape[block_axis], 1) : given_size;
  require(block_size > 0, "expected a positive block_size, found {}", block_size);
  Shape blocks = shape;
  blocks[block_axis] = shape[block_axis] == 0 ? 0 : (shape[block_axis] - 1) / block_size + 1;
  const Shape scale_shape = to_shape(scales.shape());
  const auto suits = [](int64_t given, int64_t count) { return given == count || given == 1; };
  require(std::ranges::equal(scale_shape, blocks, suits) &&
              (is_packed || !zero_points || to_shape(zero_points.shape()) == scale_shape),
          "expected scales and zero points of the shape {}, found {}", blocks, scale_shape);

  // An index that is out of range gives zeros.
  const Value zero = scalar_like(indices, 0), length = scalar_like(indices, shape[axis]);
  const Value from_front = counted_from_front(indices, length);
  const Value is_inside = min(less_equal(zero, from_front), less(from_front, length));
  const Value positions = select(is_inside, from_front, zero);
  const Value block_positions = scale_shape[axis] == 1 ? positions * zero
                                : axis == block_axis   ? positions / scalar_like(zero, block_size)
                                                       : positions;
  const auto of_blocks = [&](Value x) { return x ? take(x, axis, block_positions) : x; };

  Quantized y{take(data, axis, positions), cast(of_blocks(scales), element::f32),
              of_blocks(zero_points)};
  if (is_packed) {
    y.codes = unpack_bytes(y.codes, bits);
    y.zero_point = unpack_zero_points(y.zero_point, bits, y.scale);
  }
  if (axis != block_axis) {
    const int64_t moved = block_axis < axis ? block_axis : block_axis + indices.rank() - 1;
    y.scale = over_blocks(y.scale, y.codes, moved, block_size);
    if (zero_points) y.zero_point = over_blocks(y.zero_point, y.codes, moved, block_size);
  }
  const Value mask =
      unsqueeze(is_inside, axes_between(indices.rank(), indices.rank() + data.rank() - axis - 1));
  return {cast(select(mask, dequantize(y), scalar_like(y.scale, 0)), scales.type())};
}

Values lower_dequantize_packed(NodeContext& node) {
  const auto format = node.get<std::string>("format");
  const auto shape = node.get<Integers>("shape");
  const element::Type type = element_type(node.integer("output_dtype", 1));
  require(element::is_real(type), "expected a real type to dequantise to, found {}", type);
  return {precomputed({node.input(0)}, [&](const Values& in) {
    return cast(decode_gguf(in[0], format, shape), type);
  })};
}

constexpr Lowering kBlockQuantizedTable[] = {
    {"DequantizePacked", lower_dequantize_packed},
    {"com.microsoft.GatherBlockQuantized", lower_gather_block_quantized, Halves::kept},
    {"com.microsoft.MatMulBnb4", lower_matmul_bnb4},
    {"com.microsoft.MatMulNBits", lower_matmul_n_bits},
};

}  // namespace

extern constexpr Family kBlockQuantizedOperators = kBlockQuantizedTable;

}  // namespace ferrule::onnx
