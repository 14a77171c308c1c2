#include "ferrule/element_type.hpp"

namespace ferrule::element {

std::string_view to_string(Type type) { return spellings(type).at(static_cast<size_t>(type)); }

size_t size_of(Type type) {
  switch (type) {
    case f16:
    case bf16:
    case i16:
    case u16: return 2;
    case f32:
    case i32:
    case u32: return 4;
    case f64:
    case i64:
    case u64: return 8;
    case string: return sizeof(const void*);
    default: return 1;
  }
}

bool is_real(Type type) { return (type >= f16 && type <= f64) || (type >= f8e4m3 && type <= nf4); }

bool is_signed(Type type) {
  return (is_real(type) && type != f8e8m0) || (type >= i8 && type <= i64) || type == i4 ||
         type == i2;
}

}  // namespace ferrule::element
