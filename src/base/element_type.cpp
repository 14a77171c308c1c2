#include "ferrule/element_type.hpp"

#include <array>

namespace ferrule::element {
namespace {

struct Description {
  std::string_view name;
  size_t size;
  bool is_real;
};

// In the order of the enumeration.
constexpr auto kTypes = std::to_array<Description>({
    {"boolean", 1, false},
    {"f16", 2, true},
    {"bf16", 2, true},
    {"f32", 4, true},
    {"f64", 8, true},
    {"i8", 1, false},
    {"i16", 2, false},
    {"i32", 4, false},
    {"i64", 8, false},
    {"u8", 1, false},
    {"u16", 2, false},
    {"u32", 4, false},
    {"u64", 8, false},
});

const Description& describe(Type type) { return kTypes.at(static_cast<size_t>(type)); }

}  // namespace

std::string_view to_string(Type type) { return describe(type).name; }
size_t size_of(Type type) { return describe(type).size; }
bool is_real(Type type) { return describe(type).is_real; }

}  // namespace ferrule::element
