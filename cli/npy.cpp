// An .npy file is a magic string, a version, the length of the header, the header (a Python dict
// literal) and the elements.
#include "npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>

#include "conversion.hpp"
#include "ferrule/error.hpp"
#include "npy_text.hpp"

namespace ferrule::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kDataAlignment = 64;
// As for a model's tensors.
constexpr size_t kMostNpyAxes = 32;

struct TypeCode {
  element::Type type;
  std::string_view code;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {element::boolean, "b1"},
    {element::f16, "f2"},
    {element::f32, "f4"},
    {element::f64, "f8"},
    {element::i8, "i1"},
    {element::i16, "i2"},
    {element::i32, "i4"},
    {element::i64, "i8"},
    {element::u8, "u1"},
    {element::u16, "u2"},
    {element::u32, "u4"},
    {element::u64, "u8"},
});

struct Header {
  element::Type type;
  Shape shape;
  bool big_endian;
  bool fortran_order;
  /// For strings: how many letters of `type` each has room for.
  std::optional<int64_t> width;
};

/// Removes `count` bytes from the front of `rest` and returns them.
std::string_view take(std::string_view& rest, size_t count) {
  if (count > rest.size()) throw Error("the file is truncated");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

/// What follows `key` in the header's dict, to the header's end.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t colon = dict.find(':', dict.find(key));
  const size_t start = dict.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) throw Error(fmt::format("its header has no {}", key));
  return dict.substr(start);
}

/// That of strings such as "<U12" and "|S12".
std::optional<int64_t> parse_width(std::string_view descr) {
  if (descr.size() < 3 || (descr[1] != 'U' && descr[1] != 'S')) return std::nullopt;
  int64_t width = 0;
  const char* end = std::from_chars(descr.data() + 2, descr.data() + descr.size(), width).ptr;
  return width > 0 && end == descr.data() + descr.size() ? std::optional(width) : std::nullopt;
}

/// `descr` is such as "<f4": a byte order and a type code.
element::Type parse_type(std::string_view descr) {
  if (parse_width(descr)) return descr[1] == 'U' ? element::u32 : element::u8;
  for (const auto& [type, code] : kTypeCodes) {
    if (descr.size() == 1 + code.size() && descr.ends_with(code)) return type;
  }
  throw Error(fmt::format("it holds '{}', not booleans, integers, real numbers or strings", descr));
}

/// `text` starts with a tuple: "()", "(3,)" or "(2, 3)".
Shape parse_tuple(std::string_view text) {
  Shape shape;
  while (true) {
    // Python 2 wrote long integers with an L.
    text.remove_prefix(std::min(text.find_first_not_of("(, L"), text.size()));
    if (text.starts_with(')')) return shape;
    int64_t length = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), length);
    if (error != std::errc() || length < 0) throw Error("its header has a malformed shape");
    if (shape.size() == kMostNpyAxes)
      throw Error(fmt::format("its rank is past the limit of {}", kMostNpyAxes));
    shape.push_back(length);
    text.remove_prefix(end - text.data());
  }
}

Header take_header(std::string_view& rest) {
  if (!rest.starts_with(kMagic)) throw Error("it is not a NumPy .npy or .npz file");
  take(rest, kMagic.size());
  const char major_version = take(rest, 2).front();
  if (major_version < 1 || major_version > 3)
    throw Error(fmt::format("it has version {} of NumPy's format, not 1 to 3", int{major_version}));
  const size_t length_bytes = major_version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, take(rest, length_bytes).data(), length_bytes);
  if (kMagic.size() + 2 + length_bytes + length > kLongestNpyHeader)
    throw Error(fmt::format("its header is past the limit of {} bytes", kLongestNpyHeader));
  const std::string_view dict = take(rest, length);

  const std::string_view quoted = value_of(dict, "descr");
  if (quoted.starts_with('[')) throw Error("it holds records, not numbers");
  const std::string_view descr = quoted.substr(1, quoted.find(quoted.front(), 1) - 1);
  if (descr.find_first_of("<>|=") != 0)
    throw Error(fmt::format("its type '{}' has no byte order", descr));
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    throw Error("its header's fortran_order is neither True nor False");
  return {.type = parse_type(descr),
          .shape = parse_tuple(value_of(dict, "shape")),
          .big_endian = descr.starts_with('>'),
          .fortran_order = order.starts_with("True"),
          .width = parse_width(descr)};
}

Shape stored_shape(const Header& header) {
  Shape shape = header.shape;
  if (header.width) shape.push_back(*header.width);
  return shape;
}

size_t byte_size(const Header& header) {
  return shape_size(stored_shape(header)) * element::size_of(header.type);
}

void swap_bytes(const Tensor& tensor) {
  const size_t size = element::size_of(tensor.get_element_type());
  char* const begin = static_cast<char*>(tensor.data());
  char* const end = begin + tensor.get_byte_size();
  for (char* item = begin; item != end; item += size) std::reverse(item, item + size);
}

/// `stored` holds its elements with the first axis varying fastest.
Tensor from_fortran_order(const Tensor& stored) {
  const element::Type type = stored.get_element_type();
  Strides strides;
  auto stride = static_cast<int64_t>(element::size_of(type));
  for (const int64_t length : stored.get_shape()) {
    strides.push_back(stride);
    stride *= length;
  }
  Tensor dense(type, stored.get_shape());
  Tensor(type, stored.get_shape(), stored.data(), strides).copy_to(dense);
  return dense;
}

std::string encode(std::string_view code, const Shape& shape, const Tensor& data) {
  std::string dict = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                                 code, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const size_t preamble_bytes = kMagic.size() + 4;
  dict.append(kDataAlignment - 1 - (preamble_bytes + dict.size()) % kDataAlignment, ' ');
  dict += '\n';

  std::string contents(kMagic);
  contents += {1, 0};  // the version
  contents += {static_cast<char>(dict.size() % 256), static_cast<char>(dict.size() / 256)};
  contents += dict;
  contents.append(static_cast<const char*>(data.data()), data.get_byte_size());
  return contents;
}

}  // namespace

size_t npy_file_size(std::string_view start) {
  std::string_view rest = start;
  const Header header = take_header(rest);
  return start.size() - rest.size() + byte_size(header);
}

Tensor decode_npy(std::string_view contents) {
  const Header header = take_header(contents);
  const std::string_view data = take(contents, byte_size(header));
  Tensor tensor(header.type, stored_shape(header));
  std::ranges::copy(data, static_cast<char*>(tensor.data()));
  if (header.type == element::boolean) {  // kernels rely on true being 1
    std::ranges::transform(data, tensor.data<bool>(), [](char byte) { return byte != 0; });
  }
  if (header.big_endian) swap_bytes(tensor);
  if (header.width) tensor = strings_from_units(tensor);
  return header.fortran_order ? from_fortran_order(tensor) : tensor;
}

std::string encode_npy(const Tensor& tensor) {
  const element::Type type = tensor.get_element_type();
  if (type == element::string) {
    const Tensor units = units_from_strings(tensor);
    return encode(fmt::format("U{}", units.get_shape().back()), tensor.get_shape(), units);
  }
  const auto* known = std::ranges::find(kTypeCodes, type, &TypeCode::type);
  if (known != kTypeCodes.end()) return encode(known->code, tensor.get_shape(), tensor);
  return encode_npy(cast(tensor, element::is_real(type) ? element::f32 : element::i8));
}

}  // namespace ferrule::cli
