#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "ferrule/export.hpp"

namespace ferrule::element {

enum class Type : uint8_t {
  boolean,
  f16,
  bf16,
  f32,
  f64,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  // Each of these takes a byte, and is in its low bits, as in NumPy's ml_dtypes.
  f8e4m3,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f6e2m3,
  f6e3m2,
  f4e2m1,
  nf4,  // 16 quantiles of a normal distribution, for weights
  i4,
  u4,
  i2,
  u2,
  string,
};
using enum Type;

constexpr auto spellings(Type /*any*/) {
  return std::to_array<std::string_view>(
      {"boolean",    "f16",    "bf16",       "f32",    "f64",    "i8",     "i16",
       "i32",        "i64",    "u8",         "u16",    "u32",    "u64",    "f8e4m3",
       "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0", "f6e2m3", "f6e3m2", "f4e2m1",
       "nf4",        "i4",     "u4",         "i2",     "u2",     "string"});
}

FERRULE_API std::string_view to_string(Type type);
/// Bytes in one element.
FERRULE_API size_t size_of(Type type);
/// The bits that an element takes in a file.
FERRULE_API int bit_width(Type type);
FERRULE_API bool is_real(Type type);
FERRULE_API bool is_signed(Type type);

/// The element type of the C++ arithmetic type `T`.
template <class T>
constexpr Type from() {
  constexpr size_t size = sizeof(T);
  if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    return size == 4 ? f32 : f64;
  } else if constexpr (std::is_signed_v<T>) {
    return size == 1 ? i8 : size == 2 ? i16 : size == 4 ? i32 : i64;
  } else {
    static_assert(std::is_unsigned_v<T>, "T is not an element type");
    return size == 1 ? u8 : size == 2 ? u16 : size == 4 ? u32 : u64;
  }
}

}  // namespace ferrule::element
