#include "devices/gpu/dialect.hpp"

#include "base/error.hpp"

namespace ferrule::gpu {

bool is_supported(element::Type type) { return type <= element::u64 && type != element::f64; }

bool is_signed_integer(element::Type type) { return type >= element::i8 && type <= element::i64; }

std::string greatest_of(element::Type type) {
  if (element::is_real(type)) return "INFINITY";
  if (type == element::boolean) return "1";
  const size_t bits = 8 * element::size_of(type) - (is_signed_integer(type) ? 1 : 0);
  return fmt::format("({})(~(u64)0 >> {})", value_type(type), 64 - bits);
}

std::string least_of(element::Type type) {
  if (element::is_real(type)) return "-INFINITY";
  return is_signed_integer(type) ? "~" + greatest_of(type) : "0";
}

std::string_view storage_type(element::Type type) {
  if (type == element::f16 || type == element::bf16) return "u16";
  return value_type(type);
}

std::string_view value_type(element::Type type) {
  require(is_supported(type), "the GPU has no kernels for {}", type);
  if (element::is_real(type)) return "float";
  return type == element::boolean ? "u8" : element::to_string(type);
}

std::string from_storage(element::Type type, std::string_view stored) {
  if (type == element::f16) return fmt::format("float_of_half({})", stored);
  if (type == element::bf16) return fmt::format("float_of_bits((u32)({}) << 16)", stored);
  return std::string(stored);
}

std::string to_storage(element::Type type, std::string_view value) {
  if (type == element::f16) return fmt::format("half_of_float({})", value);
  if (type == element::bf16) return fmt::format("bfloat_of_float({})", value);
  return std::string(value);
}

std::string fitted(element::Type own, element::Type kept, std::string_view value) {
  return own != kept && kept == element::f16 ? fmt::format("within_half({})", value)
                                             : std::string(value);
}

constexpr std::string_view kLibrary = R"(
/* Unlike fmin and fmax, these let NaN win. */
#define LEAST(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))
#define GREATEST(a, b) ((b) > (a) || (b) != (b) ? (b) : (a))

FUNCTION float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

FUNCTION float to_unit(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }

FUNCTION float within_half(float x) { return x < -65504 ? -65504 : x > 65504 ? 65504 : x; }

FUNCTION float real_modulo(float a, float b) {
  const float rest = fmod(a, b);
  return rest == 0 ? copysign(0.0f, b) : (rest > 0) != (b > 0) ? rest + b : rest;
}

FUNCTION u16 bfloat_of_float(float x) {
  const u32 bits = bits_of_float(x);
  return (x != x ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* The first failure of an inference is kept, and the kernel goes on with a harmless value. */
FUNCTION i64 report(GLOBAL char* failure, int step, i64 index, i64 length) {
  if (claim((GLOBAL int*)failure)) {
    ((GLOBAL int*)failure)[1] = step;
    ((GLOBAL i64*)failure)[1] = index;
    ((GLOBAL i64*)failure)[2] = length;
  }
  return 0;
}

FUNCTION int position_of(GLOBAL char* failure, int step, i64 index, int length) {
  const i64 position = index < 0 ? index + length : index;
  return position >= 0 && position < length ? position : report(failure, step, index, length);
}

FUNCTION i64 integer_power(i64 base, i64 exponent, bool is_inverse) {
  u64 result = 1, square = base;
  for (u64 bits = exponent; bits != 0; bits /= 2, square *= square) {
    if (bits % 2 != 0) result *= square;
  }
  return is_inverse && base != 1 && base != -1 ? 0 : result;
}
)";

}  // namespace ferrule::gpu
