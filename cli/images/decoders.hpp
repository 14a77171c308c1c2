#pragma once

#include <string_view>

#include "ferrule/tensor.hpp"

// A decoder for each format, which does what `decode_image` promises.
namespace ferrule::cli {

Tensor decode_bmp(std::string_view contents);
Tensor decode_jpeg(std::string_view contents);
Tensor decode_png(std::string_view contents);

/// Room for the pixels, or an error if there are none or too many.
Tensor blank_picture(int64_t height, int64_t width);

inline constexpr const char* kCutShort = "the file is cut short";

}  // namespace ferrule::cli
