#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "ferrule/element_type.hpp"

// The reals of 8 bits and fewer, and the integers of 4 and 2. An element is in the low bits of a
// byte, and the others are ignored.
namespace ferrule {

inline bool is_narrow(element::Type type) { return type >= element::f8e4m3 && type <= element::u2; }

/// What the codes of nf4 stand for.
inline constexpr std::array<float, 16> kNormalLevels{
    -1,           -0.69619280F, -0.52507305F,  -0.39491749F,
    -0.28444138F, -0.18477343F, -0.091050036F, 0,
    0.079580300F, 0.16093020F,  0.24611230F,   0.33791524F,
    0.44070983F,  0.56261700F,  0.72295684F,   1};

/// How any other narrow real is encoded.
struct Minifloat {
  /// With none, as in f8e8m0, there is no sign or zero either: it holds only powers of two.
  int mantissa_bits;
  int bias;
  uint8_t sign_bit;
  /// The code of the largest finite value. Above it, all but `infinity` are NaN.
  uint8_t largest;
  /// If it is the sign bit, it takes the place of a negative zero.
  std::optional<uint8_t> nan;
  std::optional<uint8_t> infinity;

  static const Minifloat& of(element::Type type);

  float decode(uint8_t code) const;
  /// Saturates. Halves go to even, but a type without a mantissa rounds up. A type without NaN
  /// makes it zero.
  uint8_t encode(double value) const;
};

}  // namespace ferrule
