#pragma once

#include <cstdint>

#include "base/error.hpp"
#include "base/float16.hpp"

// From a run-time element type to a template argument: each function calls
// `visitor.operator()<T>()`, as in `visit_real(type, [&]<class T> { ... })`. Use the narrowest that
// serves, to keep code small.
namespace ferrule {

decltype(auto) visit_real(element::Type type, auto&& visitor) {
  if (type == element::f32) return visitor.template operator()<float>();
  require(type == element::f64, "element type {} is not supported here", type);
  return visitor.template operator()<double>();
}

/// Reals and integers. A boolean is visited as the `uint8_t` that stores it.
decltype(auto) visit_number(element::Type type, auto&& visitor) {
  switch (type) {
    case element::i8: return visitor.template operator()<int8_t>();
    case element::i16: return visitor.template operator()<int16_t>();
    case element::i32: return visitor.template operator()<int32_t>();
    case element::i64: return visitor.template operator()<int64_t>();
    case element::boolean:
    case element::u8: return visitor.template operator()<uint8_t>();
    case element::u16: return visitor.template operator()<uint16_t>();
    case element::u32: return visitor.template operator()<uint32_t>();
    case element::u64: return visitor.template operator()<uint64_t>();
    default: return visit_real(type, visitor);
  }
}

/// Every type, those that are only for storage too.
decltype(auto) visit_any(element::Type type, auto&& visitor) {
  if (type == element::f16) return visitor.template operator()<Float16>();
  if (type == element::bf16) return visitor.template operator()<BFloat16>();
  return visit_number(type, visitor);
}

/// The unsigned integer of the same size, for code that only moves elements.
decltype(auto) visit_bits(element::Type type, auto&& visitor) {
  switch (element::size_of(type)) {
    case 1: return visitor.template operator()<uint8_t>();
    case 2: return visitor.template operator()<uint16_t>();
    case 4: return visitor.template operator()<uint32_t>();
    default: return visitor.template operator()<uint64_t>();
  }
}

}  // namespace ferrule
