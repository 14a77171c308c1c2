#pragma once

#include <filesystem>
#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// By the extension alone, and for some formats that `decode_image` then refuses.
bool is_image_name(const std::filesystem::path& file);
/// True if the contents start as those of a JPEG, PNG or BMP file do.
bool is_image(std::string_view contents);
/// The upright picture in RGB, as u8 of the shape [height, width, 3]. Alpha is dropped.
Tensor decode_image(std::string_view contents);

}  // namespace ferrule::cli
