#pragma once

#include "ferrule/tensor.hpp"

// NumPy stores strings as UTF-32 or as bytes, all padded with NULs to one width.
namespace ferrule::cli {

/// `units` is dense, of u32 or u8, and has an axis more than the result: the letters.
Tensor strings_from_units(const Tensor& units);

/// The reverse, as u32.
Tensor units_from_strings(const Tensor& strings);

}  // namespace ferrule::cli
