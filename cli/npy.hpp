#pragma once

#include <string>
#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// No header is longer, with what comes before it. NumPy itself reads none of over 10,000 bytes.
inline constexpr size_t kLongestNpyHeader = 1 << 16;

/// The size of the whole file, by its header. Throws as `decode_npy` would if that is malformed.
size_t npy_file_size(std::string_view start);

/// Reads the contents of an .npy file, in either order of axes and of bytes, into a dense tensor.
Tensor decode_npy(std::string_view contents);

/// The contents of an .npy file for a dense tensor. Types that the format lacks become f32 or i8.
std::string encode_npy(const Tensor& tensor);

}  // namespace ferrule::cli
