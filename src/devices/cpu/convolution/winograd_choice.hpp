#pragma once

#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

/// A convolution whose last axes are merged while the window is pointwise along them. So a window
/// that goes down an image's columns becomes a dilated one along a single long row.
struct MergedConvolution {
  View input;
  std::vector<ops::WindowAxis> window;
  Shape output;
  Shape filters;

  MergedConvolution(const ops::Conv& conv, const Layer& layer, View input_view);
};

bool suits_square_winograd(const std::vector<ops::WindowAxis>& window);
/// The form in which this convolution is quickest, or none if the direct one is.
std::optional<WinogradForm> choose_winograd(const Planning& planning, const ops::Conv& conv,
                                            const Layer& layer);

}  // namespace ferrule::cpu
