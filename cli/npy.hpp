#pragma once

#include <string>
#include <string_view>

#include "ferrule/tensor.hpp"

namespace ferrule::cli {

/// Reads the contents of an .npy file, in either order of axes and of bytes, into a dense tensor.
Tensor decode_npy(std::string_view contents);

/// The contents of an .npy file for a dense tensor. The format has no bf16, which becomes f32.
std::string encode_npy(const Tensor& tensor);

}  // namespace ferrule::cli
