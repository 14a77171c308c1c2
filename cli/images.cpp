#include "images.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "ferrule/error.hpp"
#include "images/decoders.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

struct ImageFormat {
  std::string_view signature;
  Tensor (*decode)(std::string_view contents);
};
constexpr std::array kImageFormats{ImageFormat{"\xff\xd8\xff", decode_jpeg},
                                   ImageFormat{"\x89PNG", decode_png},
                                   ImageFormat{"BM", decode_bmp}};

const ImageFormat* find_format(std::string_view contents) {
  const auto* found = std::ranges::find_if(kImageFormats, [&](const ImageFormat& format) {
    return contents.starts_with(format.signature);
  });
  return found == kImageFormats.end() ? nullptr : found;
}

// More than a camera takes. As reals, such a picture is 1.6 GB.
constexpr int64_t kMostPixels = int64_t{1} << 27;

}  // namespace

Tensor blank_picture(int64_t height, int64_t width) {
  if (height <= 0 || width <= 0) throw Error("it holds no picture");
  if (width > kMostPixels / height) {
    throw Error(fmt::format("it has {} by {} pixels, and the limit is {} in all", width, height,
                            kMostPixels));
  }
  return {element::u8, Shape{height, width, 3}};
}

bool is_image_name(const std::filesystem::path& file) {
  const std::set<std::string> extensions{".avif", ".bmp", ".gif", ".heic", ".jpeg",
                                         ".jpg",  ".png", ".tif", ".tiff", ".webp"};
  return extensions.contains(lower_case(file.extension().string()));
}

bool is_image(std::string_view contents) { return find_format(contents) != nullptr; }

Tensor decode_image(std::string_view contents) {
  const ImageFormat* format = find_format(contents);
  if (format == nullptr) throw Error("an image must be a JPEG, PNG or BMP file");
  return format->decode(contents);
}

}  // namespace ferrule::cli
