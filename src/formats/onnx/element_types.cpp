#include "formats/onnx/element_types.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace ferrule::onnx {
namespace {

struct DataType {
  std::string_view name;
  std::optional<element::Type> type;
};

// In the order of their numbers.
constexpr auto kDataTypes = std::to_array<DataType>({
    {"UNDEFINED"},
    {"FLOAT", element::f32},
    {"UINT8", element::u8},
    {"INT8", element::i8},
    {"UINT16", element::u16},
    {"INT16", element::i16},
    {"INT32", element::i32},
    {"INT64", element::i64},
    {"STRING", element::string},
    {"BOOL", element::boolean},
    {"FLOAT16", element::f16},
    {"DOUBLE", element::f64},
    {"UINT32", element::u32},
    {"UINT64", element::u64},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", element::bf16},
    {"FLOAT8E4M3FN", element::f8e4m3},
    {"FLOAT8E4M3FNUZ", element::f8e4m3fnuz},
    {"FLOAT8E5M2", element::f8e5m2},
    {"FLOAT8E5M2FNUZ", element::f8e5m2fnuz},
    {"UINT4", element::u4},
    {"INT4", element::i4},
    {"FLOAT4E2M1", element::f4e2m1},
    {"FLOAT8E8M0", element::f8e8m0},
    {"UINT2", element::u2},
    {"INT2", element::i2},
    {"FLOAT6E2M3", element::f6e2m3},
    {"FLOAT6E3M2", element::f6e3m2},
});

// ONNX has no such type, so stored models give it a number far past ONNX's own.
constexpr int64_t kStoredNf4 = 1001;

bool is_listed(int64_t code) { return code >= 0 && code < std::ssize(kDataTypes); }

}  // namespace

std::optional<element::Type> find_element_type(int64_t code) {
  if (code == kStoredNf4) return element::nf4;
  return is_listed(code) ? kDataTypes[code].type : std::nullopt;
}

element::Type element_type(int64_t code) {
  if (const auto type = find_element_type(code)) return *type;
  if (is_listed(code)) fail("the element type {} is not supported", kDataTypes[code].name);
  fail("the element type with the number {} is not supported", code);
}

int64_t code_of_type(element::Type type) {
  if (type == element::nf4) return kStoredNf4;
  return std::ranges::find(kDataTypes, std::optional(type), &DataType::type) - kDataTypes.begin();
}

}  // namespace ferrule::onnx
