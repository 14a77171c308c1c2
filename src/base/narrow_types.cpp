#include "base/narrow_types.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace ferrule {
namespace {

// In the order of the element types.
constexpr auto kMinifloats = std::to_array<Minifloat>({
    // mantissa bits, bias, sign, largest, NaN, infinity
    {3, 7, 0x80, 0x7E, 0x7F},         // f8e4m3
    {3, 8, 0x80, 0x7F, 0x80},         // f8e4m3fnuz
    {2, 15, 0x80, 0x7B, 0x7E, 0x7C},  // f8e5m2
    {2, 16, 0x80, 0x7F, 0x80},        // f8e5m2fnuz
    {0, 127, 0, 0xFE, 0xFF},          // f8e8m0
    {3, 1, 0x20, 0x1F},               // f6e2m3
    {2, 3, 0x20, 0x1F},               // f6e3m2
    {1, 1, 0x08, 0x07},               // f4e2m1
});

constexpr int kDoubleMantissaBits = 52;
constexpr int kDoubleBias = 1023;

}  // namespace

int element::bit_width(Type type) {
  switch (type) {
    case element::f6e2m3:
    case element::f6e3m2: return 6;
    case element::f4e2m1:
    case element::nf4:
    case element::i4:
    case element::u4: return 4;
    case element::i2:
    case element::u2: return 2;
    default: return 8 * static_cast<int>(element::size_of(type));
  }
}

const Minifloat& Minifloat::of(element::Type type) {
  return kMinifloats.at(static_cast<size_t>(type) - static_cast<size_t>(element::f8e4m3));
}

float Minifloat::decode(uint8_t code) const {
  using Limits = std::numeric_limits<float>;
  if (code == nan) return Limits::quiet_NaN();
  if (mantissa_bits == 0) return std::ldexp(1.0F, code - bias);

  const float sign = (code & sign_bit) != 0 ? -1 : 1;
  const int magnitude = code & (sign_bit - 1);
  if (magnitude == infinity) return sign * Limits::infinity();
  if (magnitude > largest) return std::copysign(Limits::quiet_NaN(), sign);
  const int exponent = std::max(magnitude >> mantissa_bits, 1);
  const int significand = magnitude - ((exponent - 1) << mantissa_bits);
  return sign * std::ldexp(static_cast<float>(significand), exponent - bias - mantissa_bits);
}

uint8_t Minifloat::encode(double value) const {
  const int sign = std::signbit(value) ? sign_bit : 0;
  if (std::isnan(value)) return nan ? *nan | sign : 0;

  const auto bits = std::bit_cast<int64_t>(std::abs(value));
  const auto exponent_of = [&](int64_t x) { return (x >> kDoubleMantissaBits) - kDoubleBias; };
  if (mantissa_bits == 0) return std::clamp<int64_t>(exponent_of(bits - 1) + 1 + bias, 0, largest);

  const int64_t exponent = std::max<int64_t>(exponent_of(bits) + bias, 1);
  if (exponent > largest >> mantissa_bits) return sign | largest;
  // The last place of this double is that of the result, so adding it does the rounding.
  const int64_t rounder = (exponent - bias - mantissa_bits + kDoubleMantissaBits + kDoubleBias)
                          << kDoubleMantissaBits;
  const int64_t significand =
      std::bit_cast<int64_t>(std::abs(value) + std::bit_cast<double>(rounder)) - rounder;
  const int64_t code = std::min<int64_t>(((exponent - 1) << mantissa_bits) + significand, largest);
  return code == 0 && nan == sign_bit ? 0 : sign | code;
}

}  // namespace ferrule
