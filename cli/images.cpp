#include "images.hpp"

#include <fmt/core.h>
#ifdef FERRULE_READ_IMAGES
#include <gdk-pixbuf/gdk-pixbuf.h>
#endif

#include <algorithm>
#include <array>
#include <memory>
#include <set>
#include <string>

#include "ferrule/error.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

// The library fills in what a file lacks, and says nothing. So these look for each format's end.

bool is_whole_jpeg(std::string_view contents) {
  constexpr char kStartOfScan = '\xda';
  const auto byte = [&](size_t position) { return static_cast<uint8_t>(contents[position]); };
  // The segments before the scan are skipped, since one may hold a thumbnail with an end of its
  // own.
  size_t at = 2;
  while (at + 3 < contents.size() && contents[at + 1] != kStartOfScan) {
    const bool is_filler = byte(at) != 0xff || byte(at + 1) == 0xff;
    at += is_filler ? 1 : 2 + byte(at + 2) * 256 + byte(at + 3);
  }
  return contents.find("\xff\xd9", at) != std::string_view::npos;
}

bool is_whole_png(std::string_view contents) {
  return contents.rfind("IEND") != std::string_view::npos;
}

bool is_whole_bmp(std::string_view contents) {
  uint32_t declared_size = 0;
  contents.copy(reinterpret_cast<char*>(&declared_size), sizeof declared_size, 2);
  return contents.size() >= declared_size;
}

struct ImageFormat {
  const char* name;
  std::string_view signature;
  bool (*is_whole)(std::string_view contents);
};
constexpr std::array kImageFormats{ImageFormat{"jpeg", "\xff\xd8\xff", is_whole_jpeg},
                                   ImageFormat{"png", "\x89PNG", is_whole_png},
                                   ImageFormat{"bmp", "BM", is_whole_bmp}};

// Only these three of the library's decoders ever see a file.
const ImageFormat* find_format(std::string_view contents) {
  const auto* found = std::ranges::find_if(kImageFormats, [&](const ImageFormat& format) {
    return contents.starts_with(format.signature);
  });
  return found == kImageFormats.end() ? nullptr : found;
}

#ifdef FERRULE_READ_IMAGES

// More than a camera takes. As reals, such a picture is 1.6 GB.
constexpr int64_t kMostPixels = int64_t{1} << 27;

template <class T>
using Object = std::unique_ptr<T, decltype(&g_object_unref)>;

// A size of zero stops the decoder before it allocates.
void check_size(GdkPixbufLoader* loader, int width, int height, std::string* complaint) {
  if (int64_t{width} * height <= kMostPixels) return;
  *complaint =
      fmt::format("it has {} by {} pixels, and the limit is {} in all", width, height, kMostPixels);
  gdk_pixbuf_loader_set_size(loader, 0, 0);
}

Object<GdkPixbuf> load(const ImageFormat& format, std::string_view contents) {
  GError* error = nullptr;
  std::string complaint;
  const Object<GdkPixbufLoader> loader(gdk_pixbuf_loader_new_with_type(format.name, &error),
                                       g_object_unref);
  if (loader) {
    g_signal_connect(loader.get(), "size-prepared", G_CALLBACK(check_size), &complaint);
    const auto* bytes = reinterpret_cast<const guchar*>(contents.data());
    if (gdk_pixbuf_loader_write(loader.get(), bytes, contents.size(), &error))
      gdk_pixbuf_loader_close(loader.get(), &error);
  }
  if (complaint.empty() && error != nullptr) complaint = error->message;
  g_clear_error(&error);
  if (!complaint.empty()) throw Error(complaint);
  GdkPixbuf* stored = gdk_pixbuf_loader_get_pixbuf(loader.get());
  if (stored == nullptr) throw Error("it holds no picture");
  Object<GdkPixbuf> upright(gdk_pixbuf_apply_embedded_orientation(stored), g_object_unref);
  if (!upright) throw std::bad_alloc();
  return upright;
}

Tensor decode_pixels(const ImageFormat& format, std::string_view contents) {
  const Object<GdkPixbuf> picture = load(format, contents);
  const Shape shape{gdk_pixbuf_get_height(picture.get()), gdk_pixbuf_get_width(picture.get()), 3};
  const Strides strides{gdk_pixbuf_get_rowstride(picture.get()),
                        gdk_pixbuf_get_n_channels(picture.get()), 1};
  Tensor pixels(element::u8, shape);
  Tensor(element::u8, shape, gdk_pixbuf_get_pixels(picture.get()), strides).copy_to(pixels);
  return pixels;
}

#else

Tensor decode_pixels(const ImageFormat& /*format*/, std::string_view /*contents*/) {
  throw Error("this command was built without FERRULE_READ_IMAGES");
}

#endif

}  // namespace

bool is_image_name(const std::filesystem::path& file) {
  const std::set<std::string> extensions{".avif", ".bmp", ".gif", ".heic", ".jpeg",
                                         ".jpg",  ".png", ".tif", ".tiff", ".webp"};
  return extensions.contains(lower_case(file.extension().string()));
}

bool is_image(std::string_view contents) { return find_format(contents) != nullptr; }

Tensor decode_image(std::string_view contents) {
  const ImageFormat* format = find_format(contents);
  if (format == nullptr) throw Error("an image must be a JPEG, PNG or BMP file");
  if (!format->is_whole(contents)) throw Error("the file is cut short");
  return decode_pixels(*format, contents);
}

}  // namespace ferrule::cli
