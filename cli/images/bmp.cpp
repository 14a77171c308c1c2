// Uncompressed BMP files of every depth. stb_image would take one that is cut short as whole.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "ferrule/error.hpp"
#include "images/decoders.hpp"

namespace ferrule::cli {
namespace {

uint32_t little_endian(std::string_view contents, uint64_t at, size_t bytes = 4) {
  if (at + bytes > contents.size()) throw Error(kCutShort);
  uint32_t value = 0;
  contents.copy(reinterpret_cast<char*>(&value), bytes, at);
  return value;
}

struct BmpHeader {
  explicit BmpHeader(std::string_view contents) {
    const auto field = [&](size_t at, size_t bytes = 4) {
      return little_endian(contents, at, bytes);
    };
    constexpr uint32_t plain = 0, with_masks = 3;
    const bool is_old = field(14) == 12;  // OS/2's, with short fields
    pixels_at = field(10);
    palette_at = uint64_t{14} + field(14);
    palette_entry_bytes = is_old ? 3 : 4;
    width = static_cast<int32_t>(is_old ? field(18, 2) : field(18));
    height = static_cast<int32_t>(is_old ? field(20, 2) : field(22));
    bits = field(is_old ? 24 : 28, 2);
    const uint32_t compression = is_old ? plain : field(30);
    if (compression != plain && compression != with_masks)
      throw Error("a BMP file must not be compressed");
    if (std::ranges::count(std::array{1, 2, 4, 8, 16, 24, 32}, bits) == 0)
      throw Error(fmt::format("a pixel cannot have {} bits", bits));
    if (bits == 16) masks = {0x7C00, 0x3E0, 0x1F};
    if (bits >= 16 && compression == with_masks) masks = {field(54), field(58), field(62)};
    if (std::ranges::count(masks, 0) > 0) throw Error("a colour has no bits");
  }

  uint64_t pixels_at, palette_at, palette_entry_bytes, bits;
  int64_t width;
  int64_t height;  // negative if the top row comes first
  std::array<uint32_t, 3> masks{0xFF0000, 0xFF00, 0xFF};
};

}  // namespace

Tensor decode_bmp(std::string_view contents) {
  const BmpHeader header(contents);
  const int64_t rows = std::abs(header.height);
  Tensor pixels = blank_picture(rows, header.width);
  const uint64_t bits = header.bits, row_bytes = (header.width * bits + 31) / 32 * 4;
  const auto color_at = [&](uint64_t row_at, uint64_t bit) {
    const uint32_t stored = little_endian(contents, row_at + bit / 8, (bits + 7) / 8);
    if (bits > 8) return stored;
    const uint32_t index = stored >> (8 - bits - bit % 8) & ((1U << bits) - 1);
    const uint64_t entry = header.palette_at + index * header.palette_entry_bytes;
    if (entry + 3 > header.pixels_at) throw Error("a pixel's colour is not in the palette");
    return little_endian(contents, entry, 3);
  };
  auto* to = pixels.data<uint8_t>();
  for (int64_t row = 0; row < rows; ++row) {
    const uint64_t at = header.pixels_at + (header.height < 0 ? row : rows - 1 - row) * row_bytes;
    for (int64_t column = 0; column < header.width; ++column) {
      const uint32_t color = color_at(at, column * bits);
      for (const uint32_t mask : header.masks) *to++ = uint64_t{color & mask} * 255 / mask;
    }
  }
  return pixels;
}

}  // namespace ferrule::cli
