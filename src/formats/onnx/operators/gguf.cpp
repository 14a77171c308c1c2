// The block formats of GGUF files. Each decodes all blocks at once, from [blocks, bytes] to
// [blocks, elements], with its multiplications in the order that ONNX prescribes.
#include "formats/onnx/operators/gguf.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/narrow_types.hpp"
#include "formats/onnx/operators/bit_packing.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/quantization.hpp"
#include "ops/bit_cast.hpp"

namespace ferrule::onnx {
namespace {

// A field of every block.
Value field(Value blocks, int64_t first, int64_t size) {
  return slice(blocks, 1, first, first + size);
}

Value real_at(Value blocks, int64_t first, element::Type type = element::f16) {
  const int64_t size = element::size_of(type);
  const Value bits = cast(join_digits(field(blocks, first, size), 256, size),
                          type == element::f16 ? element::u16 : element::u32);
  return cast(blocks.graph().add(ops::BitCast{type}, {bits}), element::f32);
}

Value signed_bytes(Value bytes) {
  return decode_bytes(bytes, 1, [](int byte, int) { return byte < 128 ? byte : byte - 256; });
}

// Reorders the `count` numbers of each byte. Within a run of bytes, all their first numbers come
// first, then all their second ones, and so on.
Value by_planes(Value numbers, int64_t count, int64_t run) {
  const Shape shape = to_shape(numbers.shape());
  const Value runs = reshape(numbers, {shape[0], shape[1] / (run * count), run, count});
  return reshape(transpose(runs, {0, 1, 3, 2}), shape);
}

Value planes(Value bytes, int bits, int64_t run) {
  return by_planes(unpack_bytes(bytes, bits), 8 / bits, run);
}

// Repeats a number of each sub-block for all of its elements.
Value for_each_of(Value elements, Value numbers) {
  return over_blocks(numbers, elements, 1,
                     elements.shape()[1].value() / numbers.shape()[1].value());
}

Value times(Value scales, Value codes) { return for_each_of(codes, scales) * codes; }

Value levels_of(const std::vector<float>& levels, Value codes) {
  const Value table = codes.graph().add_constant(make_tensor({std::ssize(levels)}, levels));
  return take(table, 0, cast(codes, element::i64));
}

Value nonlinear_levels(Value codes) {
  return levels_of({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

// Twice the values of f4e2m1, without its negative zero.
Value doubled_f4(Value codes) {
  return levels_of({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Value nibbles(Value b, int64_t first) { return planes(field(b, first, 16), 4, 16); }
Value five_bits(Value b, int64_t first) {
  return nibbles(b, first + 4) + unpack_bytes(field(b, first, 4), 1) * 16;
}

Value q1_0(Value b) { return real_at(b, 0) * (unpack_bytes(field(b, 2, 16), 1) * 2 - 1); }
Value q2_0(Value b) { return real_at(b, 0) * (unpack_bytes(field(b, 2, 16), 2) - 1); }
Value q4_0(Value b) { return real_at(b, 0) * (nibbles(b, 2) - 8); }
Value q4_1(Value b) { return real_at(b, 0) * nibbles(b, 4) + real_at(b, 2); }
Value q5_0(Value b) { return real_at(b, 0) * (five_bits(b, 2) - 16); }
Value q5_1(Value b) { return real_at(b, 0) * five_bits(b, 4) + real_at(b, 2); }
Value q8_0(Value b) { return real_at(b, 0) * signed_bytes(field(b, 2, 32)); }
Value q8_1(Value b) { return real_at(b, 0) * signed_bytes(field(b, 4, 32)); }
Value q8_k(Value b) { return real_at(b, 0, element::f32) * signed_bytes(field(b, 4, 256)); }
Value iq4_nl(Value b) { return real_at(b, 0) * nonlinear_levels(nibbles(b, 2)); }
Value tq2_0(Value b) { return real_at(b, 64) * (planes(field(b, 0, 64), 2, 32) - 1); }

Value q2_k(Value b) {
  const Value factors = planes(field(b, 0, 16), 4, 16), codes = planes(field(b, 16, 64), 2, 32);
  return times(real_at(b, 80) * field(factors, 0, 16), codes) -
         for_each_of(codes, real_at(b, 82) * field(factors, 16, 16));
}

Value q3_k(Value b) {
  const Value scales = planes(field(b, 96, 8), 4, 8) + planes(field(b, 104, 4), 2, 4) * 16;
  const Value codes = planes(field(b, 32, 64), 2, 32) + planes(field(b, 0, 32), 1, 32) * 4;
  return times(real_at(b, 108) * (scales - 32), codes - 4);
}

// Eight scales and eight minima of 6 bits share 12 bytes.
Value with_six_bit_factors(Value b, Value codes) {
  const auto factors = [&](int64_t which) {
    const Value own = field(b, 4 + 4 * which, 4);
    const Value early = decode_bytes(own, 1, [](int byte, int) { return byte % 64; });
    const Value high = decode_bytes(own, 1, [](int byte, int) { return byte / 64 * 16; });
    const Value low = field(planes(field(b, 12, 4), 4, 4), 4 * which, 4);
    return real_at(b, 2 * which) * concat({early, high + low}, 1);
  };
  return times(factors(0), codes) - for_each_of(codes, factors(1));
}

Value q4_k(Value b) { return with_six_bit_factors(b, planes(field(b, 16, 128), 4, 32)); }
Value q5_k(Value b) {
  const Value high = planes(field(b, 16, 32), 1, 32);
  return with_six_bit_factors(b, planes(field(b, 48, 128), 4, 32) + high * 16);
}

Value q6_k(Value b) {
  const Value codes = planes(field(b, 0, 128), 4, 64) + planes(field(b, 128, 64), 2, 32) * 16;
  return times(real_at(b, 208) * signed_bytes(field(b, 192, 16)), codes - 32);
}

Value iq4_xs(Value b) {
  const Value scales = unpack_bytes(field(b, 4, 4), 4) + unpack_bytes(field(b, 2, 2), 2) * 16;
  return times(real_at(b, 0) * (scales - 32), nonlinear_levels(planes(field(b, 8, 128), 4, 16)));
}

// A byte is a fraction of 256, whose leading digits in base 3 are the codes.
Value tq1_0(Value b) {
  const auto digits = [&](int64_t first, int64_t size, int count) {
    const auto digit = [](int byte, int position) {
      return byte * std::array{1, 3, 9, 27, 81}[position] % 256 * 3 / 256;
    };
    return by_planes(decode_bytes(field(b, first, size), count, digit), count, size);
  };
  return real_at(b, 52) * (concat({digits(0, 32, 5), digits(32, 16, 5), digits(48, 4, 4)}, 1) - 1);
}

Value mxfp4(Value b) {
  const auto half_scale = [](int byte, int) { return std::ldexp(1.0F, byte - 128); };
  return decode_bytes(field(b, 0, 1), 1, half_scale) * doubled_f4(nibbles(b, 1));
}

// A scale is f8e4m3 without a sign. NaN's code means zero, and with the sign bit it is a number.
Value nvfp4(Value b) {
  const auto half_scale = [](int byte, int) -> float {
    if (byte % 128 == 127) return byte == 127 ? 0 : 240;
    return Minifloat::of(element::f8e4m3).decode(byte % 128) / 2;
  };
  return times(decode_bytes(field(b, 0, 4), 1, half_scale),
               doubled_f4(planes(field(b, 4, 32), 4, 8)));
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Value (*decode)(Value blocks);
};

constexpr Format kFormats[] = {
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_0", 32, 22, q5_0},
    {"gguf:q5_1", 32, 24, q5_1},     {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_0", 32, 34, q8_0},
    {"gguf:q8_1", 32, 36, q8_1},     {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
};

}  // namespace

Value decode_gguf(Value bytes, std::string_view name, const Shape& shape) {
  const Format* format = std::ranges::find(kFormats, name, &Format::name);
  require(format != std::end(kFormats), "format '{}' is not supported", name);
  require(!shape.empty() && std::ranges::min(shape) >= 0 && shape.back() % format->elements == 0,
          "expected a shape whose rows are blocks of {}, found {}", format->elements, shape);
  const Dim blocks = floor_div(product(to_dims(shape)), format->elements);
  require(bytes.type() == element::u8 && bytes.rank() == 1 &&
              may_equal(bytes.shape()[0], blocks * format->bytes),
          "expected a vector of {} bytes, found {} {}", blocks * format->bytes, bytes.type(),
          bytes.shape());
  return reshape(format->decode(reshape(bytes, {blocks.value(), format->bytes})), shape);
}

}  // namespace ferrule::onnx
