#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/preprocess/node_writer.hpp"
#include "ferrule/preprocess.hpp"

namespace ferrule::preprocess {

std::string_view name_of(ColorFormat format);
bool is_yuv(ColorFormat format);
/// Empty for a format that is one tensor.
std::vector<std::string> default_plane_names(ColorFormat format);
/// The shape of each tensor that holds images of this shape.
std::vector<PartialShape> plane_shapes(ColorFormat format, PartialShape image,
                                       const Layout& layout);

/// The planes and the result are NHWC, and all have this type.
std::string yuv_to_color(NodeWriter& nodes, ColorFormat format,
                         const std::vector<std::string>& planes, element::Type type,
                         bool is_blue_first);
std::string color_to_gray(NodeWriter& nodes, const std::string& image, int64_t channel_axis,
                          element::Type type, bool is_blue_first);

}  // namespace ferrule::preprocess
