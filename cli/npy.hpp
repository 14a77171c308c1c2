#pragma once

#include <string>
#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// Reads the contents of an .npy file, in either order of axes and of bytes, into a dense tensor.
Tensor decode_npy(std::string_view contents);

/// The contents of an .npy file for a dense tensor. Types that the format lacks become f32 or i8.
std::string encode_npy(const Tensor& tensor);

}  // namespace ferrule::cli
