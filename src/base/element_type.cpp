#include "ferrule/element_type.hpp"

namespace ferrule::element {

std::string_view to_string(Type type) { return spellings(type).at(static_cast<size_t>(type)); }

size_t size_of(Type type) {
  switch (type) {
    case boolean:
    case i8:
    case u8: return 1;
    case f16:
    case bf16:
    case i16:
    case u16: return 2;
    case f32:
    case i32:
    case u32: return 4;
    default: return 8;
  }
}

bool is_real(Type type) { return type == f16 || type == bf16 || type == f32 || type == f64; }

}  // namespace ferrule::element
