// The coefficients are those of ITU-R BT.601, with video's range of luma, from 16 to 235.
#include "api/preprocess/color.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.hpp"

namespace ferrule::preprocess {
namespace {

using enum ColorFormat;

constexpr std::array<double, 3> kLumaOfRgb = {0.299, 0.587, 0.114};
// Rows for red, green and blue; columns for Y, U and V.
constexpr std::array<std::array<double, 3>, 3> kRgbOfYuv = {
    {{1.164, 0, 1.596}, {1.164, -0.391, -0.813}, {1.164, 2.018, 0}}};
constexpr std::array<double, 3> kZerosOfYuv = {16, 128, 128};

std::string weighted_sum(NodeWriter& nodes, const std::vector<std::string>& terms,
                         const std::array<double, 3>& weights) {
  std::string sum;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    const std::string term =
        nodes.add("Mul", {terms[i], nodes.constant(element::f32, {}, {weights[i]})});
    sum = sum.empty() ? term : nodes.add("Add", {sum, term});
  }
  return sum;
}

std::string rounded_to(NodeWriter& nodes, const std::string& reals, element::Type type) {
  return nodes.cast(element::is_real(type) ? reals : nodes.add("Round", {reals}), type);
}

// Y, U and V, each with one channel. U and V have half the height and half the width.
std::vector<std::string> separate_planes(NodeWriter& nodes, ColorFormat format,
                                         const std::vector<std::string>& planes) {
  if (format == I420_THREE_PLANES) return planes;
  if (format == NV12_TWO_PLANES)
    return {planes[0], nodes.slice(planes[1], 3, 0, 1), nodes.slice(planes[1], 3, 1, 2)};
  const std::vector<std::string> thirds = nodes.split(planes[0], 1, 3);
  const std::string luma = nodes.concat({thirds[0], thirds[1]}, 1);
  const auto alternate_columns = [&](int64_t first) {
    return nodes.slice(thirds[2], 2, first, std::numeric_limits<int64_t>::max(), 2);
  };
  if (format == NV12_SINGLE_PLANE) return {luma, alternate_columns(0), alternate_columns(1)};
  const std::string shape = nodes.add("Shape", {alternate_columns(0)});
  const std::vector<std::string> halves =
      nodes.split(nodes.add("Reshape", {thirds[2], nodes.integers({0, 2, -1})}), 1, 2);
  return {luma, nodes.add("Reshape", {halves[0], shape}), nodes.add("Reshape", {halves[1], shape})};
}

}  // namespace

std::string_view name_of(ColorFormat format) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"UNDEFINED", "NV12_SINGLE_PLANE", "NV12_TWO_PLANES", "I420_SINGLE_PLANE",
       "I420_THREE_PLANES", "RGB", "BGR", "GRAY", "RGBX", "BGRX"});
  return kNames.at(static_cast<size_t>(format));
}

bool is_yuv(ColorFormat format) {
  return format >= NV12_SINGLE_PLANE && format <= I420_THREE_PLANES;
}

std::vector<std::string> default_plane_names(ColorFormat format) {
  if (format == NV12_TWO_PLANES) return {"Y", "UV"};
  if (format == I420_THREE_PLANES) return {"Y", "U", "V"};
  return {};
}

std::vector<PartialShape> plane_shapes(ColorFormat format, PartialShape image,
                                       const Layout& layout) {
  if (format == UNDEFINED || !image.has_rank()) return {image};
  if (!is_yuv(format)) {
    if (layout.has_name("C"))
      image[layout.get_axis("C", image.size())] = format == GRAY                   ? 1
                                                  : format == RGB || format == BGR ? 3
                                                                                   : 4;
    return {image};
  }
  require(layout == "NHWC", "{} needs the layout NHWC", name_of(format));
  const auto halves = [&](size_t axis, int64_t count) {
    if (image[axis].is_dynamic()) return Dimension();
    require(image[axis].get_length() % 2 == 0, "{} needs an even height and width, not {}",
            name_of(format), image.to_string());
    return Dimension(image[axis].get_length() / 2 * count);
  };
  const PartialShape luma{image[0], halves(1, 2), halves(2, 2), 1};
  const PartialShape chroma{image[0], halves(1, 1), halves(2, 1),
                            format == NV12_TWO_PLANES ? 2 : 1};
  if (format == NV12_TWO_PLANES) return {luma, chroma};
  if (format == I420_THREE_PLANES) return {luma, chroma, chroma};
  return {PartialShape{image[0], halves(1, 3), image[2], 1}};
}

std::string yuv_to_color(NodeWriter& nodes, ColorFormat format,
                         const std::vector<std::string>& planes, element::Type type,
                         bool is_blue_first) {
  std::vector<std::string> yuv = separate_planes(nodes, format, planes);
  // The result is made a plane at a time, so that every loop runs along whole rows.
  for (size_t i = 0; i < yuv.size(); ++i) {
    const std::string plane = nodes.cast(nodes.transpose(yuv[i], {0, 3, 1, 2}), element::f32);
    yuv[i] = nodes.add("Sub", {plane, nodes.constant(element::f32, {}, {kZerosOfYuv[i]})});
    if (i > 0)
      yuv[i] = nodes.add("Resize", {yuv[i], "", nodes.constant(element::f32, {4}, {1, 1, 2, 2})});
  }
  std::vector<std::string> colors;
  colors.reserve(kRgbOfYuv.size());
  for (const std::array<double, 3>& weights : kRgbOfYuv) {
    colors.push_back(rounded_to(
        nodes, nodes.clip(weighted_sum(nodes, yuv, weights), element::f32, 0, 255), type));
  }
  if (is_blue_first) std::ranges::reverse(colors);
  return nodes.transpose(nodes.concat(colors, 1), {0, 2, 3, 1});
}

std::string color_to_gray(NodeWriter& nodes, const std::string& image, int64_t channel_axis,
                          element::Type type, bool is_blue_first) {
  std::vector<std::string> rgb = nodes.split(nodes.cast(image, element::f32), channel_axis, 3);
  if (is_blue_first) std::ranges::reverse(rgb);
  return rounded_to(nodes, weighted_sum(nodes, rgb, kLumaOfRgb), type);
}

}  // namespace ferrule::preprocess
