// clang-format off: each of these needs the one before
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "ferrule/error.hpp"
#include "images/decoders.hpp"

namespace ferrule::cli {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

// The library expects a handler not to return, and on Linux an exception can pass through C.
[[noreturn]] void throw_jpeg_error(j_common_ptr decoder) {
  if (decoder->err->msg_code == JWRN_JPEG_EOF) throw Error(kCutShort);
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  throw Error(message.data());
}

// After these warnings it would make pixels up. Many cameras' files cause others.
void refuse_lost_pixels(j_common_ptr decoder, int /*level*/) {
  for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
    if (decoder->err->msg_code == code) throw_jpeg_error(decoder);
  }
}

// A scan of a few bytes goes over the whole picture. Encoders write about ten.
void limit_scans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > 100)
    throw Error("it has more than 100 scans");
}

/// From 1 to 8, as Exif numbers them. It is 1, upright, unless the file clearly says otherwise.
uint32_t read_orientation(const jpeg_marker_struct* marker) {
  constexpr std::string_view signature("Exif\0\0", 6);
  constexpr uint32_t orientation_tag = 0x0112, entry_bytes = 12;
  for (; marker != nullptr; marker = marker->next) {
    std::string_view tiff(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (!tiff.starts_with(signature)) continue;
    tiff.remove_prefix(signature.size());
    const auto number = [&](size_t at, size_t bytes) {
      uint32_t value = 0;
      for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i)
        value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)]);
      return value;
    };
    const size_t directory = number(4, 4);
    for (size_t index = 0; index < number(directory, 2); ++index) {
      const size_t entry = directory + 2 + index * entry_bytes;
      const uint32_t value = number(entry + 8, 2);
      if (number(entry, 2) == orientation_tag && value >= 1 && value <= 8) return value;
    }
  }
  return 1;
}

/// Where a stored pixel belongs in the upright picture, counted in pixels.
struct Turn {
  Turn(uint32_t orientation, int64_t stored_height, int64_t stored_width)
      : height(stored_height), width(stored_width) {
    const bool is_transposed = orientation >= 5;
    if (is_transposed) std::swap(height, width);
    const uint32_t corner = (orientation - 1) % 4;  // of the first pixel, clockwise from top left
    const bool is_right = corner == 1 || corner == 2, is_bottom = corner >= 2;
    first = (is_bottom ? height - 1 : 0) * width + (is_right ? width - 1 : 0);
    row_step = is_bottom ? -width : width;
    column_step = is_right ? -1 : 1;
    if (is_transposed) std::swap(row_step, column_step);
  }

  int64_t height, width, first, row_step, column_step;
};

}  // namespace

Tensor decode_jpeg(std::string_view contents) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = refuse_lost_pixels;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> guard(
      &decoder, jpeg_destroy_decompress);
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(contents.data()), contents.size());
  jpeg_save_markers(&decoder, kExifMarker, 0xFFFF);
  jpeg_read_header(&decoder, TRUE);

  const Turn turn(read_orientation(decoder.marker_list), decoder.image_height, decoder.image_width);
  Tensor pixels = blank_picture(turn.height, turn.width);
  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_RGB;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> line(size_t{decoder.output_width} * decoder.output_components);
  auto* const upright = pixels.data<uint8_t>();
  for (int64_t row = 0; row < decoder.output_height; ++row) {
    uint8_t* from = line.data();
    jpeg_read_scanlines(&decoder, &from, 1);
    for (int64_t column = 0; column < decoder.output_width; ++column, from += has_inks ? 4 : 3) {
      uint8_t* to = upright + 3 * (turn.first + row * turn.row_step + column * turn.column_step);
      // Inks are stored inverted, as Adobe's programs do it.
      for (int i = 0; i < 3; ++i) to[i] = has_inks ? (from[i] * from[3] + 127) / 255 : from[i];
    }
  }
  return pixels;
}

}  // namespace ferrule::cli
