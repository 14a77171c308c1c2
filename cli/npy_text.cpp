#include "npy_text.hpp"

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "conversion.hpp"
#include "ferrule/error.hpp"

namespace ferrule::cli {
namespace {

// This is the standard library's only converter of encodings that is not deprecated.
using Transcoder = std::filesystem::path;

template <class Letter, class Unit>
std::string to_utf8(std::span<const Unit> padded) {
  std::basic_string<Letter> letters(padded.begin(), padded.end());
  letters.resize(letters.find_last_not_of(Letter()) + 1);
  return Transcoder(Transcoder(letters).u32string()).string();
}

}  // namespace

Tensor strings_from_units(const Tensor& units) try {
  Shape shape = units.get_shape();
  const size_t width = shape.back();
  shape.pop_back();
  std::vector<std::string> strings;
  for (size_t first = 0; first < units.get_size(); first += width) {
    strings.push_back(units.get_element_type() == element::u32
                          ? to_utf8<char32_t>(elements<uint32_t>(units).subspan(first, width))
                          : to_utf8<char>(elements<uint8_t>(units).subspan(first, width)));
  }
  return Tensor::of_strings(shape, std::move(strings));
} catch (const std::filesystem::filesystem_error&) {
  throw Error("one of its strings is not valid Unicode");
}

Tensor units_from_strings(const Tensor& strings) try {
  std::vector<std::u32string> rows;
  size_t width = 1;
  for (const std::string& string : strings.get_strings()) {
    width = std::max(width, rows.emplace_back(Transcoder(string).u32string()).size());
  }
  Shape shape = strings.get_shape();
  shape.push_back(static_cast<int64_t>(width));
  Tensor units(element::u32, shape);
  auto* next = units.data<uint32_t>();
  for (std::u32string& row : rows) {
    row.resize(width);
    next = std::ranges::copy(row, next).out;
  }
  return units;
} catch (const std::filesystem::filesystem_error&) {
  throw Error("a string is not UTF-8");
}

}  // namespace ferrule::cli
