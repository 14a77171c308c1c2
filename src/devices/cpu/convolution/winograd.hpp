#pragma once

#include "devices/cpu/planners.hpp"

// A 3x3 convolution by Winograd's F(m x m, 3 x 3): a tile of m x m outputs takes (m + 2)^2 products
// for each pair of channels, in place of 9 m^2.
namespace ferrule::cpu {

bool suits_winograd(const ops::Window& window);
/// The m, 2 or 4, with which this convolution is quickest, or none if the direct form is.
std::optional<int64_t> choose_winograd(const Planning& planning, const ops::Conv& conv,
                                       const Layer& layer);

Operand plan_winograd(const Planning& planning, const ops::Conv& conv, const Layer& layer,
                      int64_t m);

}  // namespace ferrule::cpu
