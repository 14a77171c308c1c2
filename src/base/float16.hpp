#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace ferrule {

/// IEEE half precision, for storage: arithmetic is done in float.
#if defined(__aarch64__)
using Float16 = __fp16;
#else
using Float16 = _Float16;
#endif

/// The upper half of a float, for storage.
class BFloat16 {
 public:
  explicit BFloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t to_nearest_even = 0x7FFF + ((bits >> 16) & 1);
    constexpr uint32_t quiet = 0x400000;
    bits_ = (std::isnan(value) ? bits | quiet : bits + to_nearest_even) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

}  // namespace ferrule
