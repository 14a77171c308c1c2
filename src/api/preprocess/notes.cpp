// The calls that take a note of what is asked for.
#include "api/preprocess/color.hpp"
#include "api/preprocess/flow.hpp"
#include "base/error.hpp"

namespace ferrule::preprocess {

InputTensorInfo& InputTensorInfo::set_element_type(element::Type type) {
  notes_.type = type;
  return *this;
}

InputTensorInfo& InputTensorInfo::set_layout(const Layout& layout) {
  notes_.layout = layout;
  return *this;
}

InputTensorInfo& InputTensorInfo::set_shape(const PartialShape& shape) {
  notes_.shape = shape;
  return *this;
}

InputTensorInfo& InputTensorInfo::set_from(const Tensor& tensor) {
  return set_element_type(tensor.get_element_type()).set_shape(tensor.get_shape());
}

InputTensorInfo& InputTensorInfo::set_spatial_static_shape(int64_t height, int64_t width) {
  notes_.height_and_width.emplace(height, width);
  return *this;
}

InputTensorInfo& InputTensorInfo::set_spatial_dynamic_shape() {
  return set_spatial_static_shape(-1, -1);
}

InputTensorInfo& InputTensorInfo::set_color_format(ColorFormat format,
                                                   const std::vector<std::string>& plane_names) {
  const std::vector<std::string> usual = default_plane_names(format);
  require(plane_names.empty() || plane_names.size() == usual.size(),
          "{} takes {} names of planes, not {}", name_of(format), usual.size(), plane_names.size());
  notes_.color = format;
  notes_.plane_names = plane_names.empty() ? usual : plane_names;
  return *this;
}

PreProcessSteps& PreProcessSteps::add(std::string description, std::function<void(Flow&)> apply) {
  notes_.steps.push_back({std::move(description), std::move(apply)});
  return *this;
}

PreProcessSteps& PreProcessSteps::convert_element_type(std::optional<element::Type> type) {
  return add(fmt::format("convert_element_type({})", type ? to_string(*type) : ""),
             [=](Flow& flow) { flow.convert_type(type); });
}

PreProcessSteps& PreProcessSteps::convert_layout(const Layout& layout) {
  return add(fmt::format("convert_layout({})", layout.empty() ? "" : layout.to_string()),
             [=](Flow& flow) { flow.convert_layout(layout); });
}

PreProcessSteps& PreProcessSteps::convert_layout(const std::vector<uint64_t>& order) {
  add(fmt::format("convert_layout({})", fmt::join(order, ",")),
      [=](Flow& flow) { flow.permute(order); });
  notes_.steps.back().permutation = order;
  return *this;
}

PreProcessSteps& PreProcessSteps::convert_color(ColorFormat format) {
  return add(fmt::format("convert_color({})", name_of(format)),
             [=](Flow& flow) { flow.convert_color(format); });
}

PreProcessSteps& PreProcessSteps::reverse_channels() {
  return add("reverse_channels()", &Flow::reverse_channels);
}

PreProcessSteps& PreProcessSteps::mean(const std::vector<float>& values) {
  return add(fmt::format("mean({})", fmt::join(values, ",")),
             [=](Flow& flow) { flow.apply_by_channel("Sub", {values.begin(), values.end()}); });
}

PreProcessSteps& PreProcessSteps::scale(const std::vector<float>& values) {
  return add(fmt::format("scale({})", fmt::join(values, ",")),
             [=](Flow& flow) { flow.apply_by_channel("Div", {values.begin(), values.end()}); });
}

PreProcessSteps& PreProcessSteps::clamp(double least, double most) {
  return add(fmt::format("clamp({},{})", least, most),
             [=](Flow& flow) { flow.clamp(least, most); });
}

PreProcessSteps& PreProcessSteps::resize(ResizeAlgorithm algorithm) {
  return add("resize()", [=](Flow& flow) { flow.resize_to_goal(algorithm); });
}

PreProcessSteps& PreProcessSteps::resize(ResizeAlgorithm algorithm, int64_t height, int64_t width) {
  return add(fmt::format("resize({},{})", height, width),
             [=](Flow& flow) { flow.resize(algorithm, height, width); });
}

PreProcessSteps& PreProcessSteps::crop(const Integers& begin, const Integers& end) {
  return add(fmt::format("crop({},{})", begin, end), [=](Flow& flow) { flow.crop(begin, end); });
}

PreProcessSteps& PreProcessSteps::pad(const Integers& before, const Integers& after, float value,
                                      PaddingMode mode) {
  return add(fmt::format("pad({},{})", before, after),
             [=](Flow& flow) { flow.pad(before, after, value, mode); });
}

OutputTensorInfo& OutputTensorInfo::set_element_type(element::Type type) {
  notes_.type = type;
  return *this;
}

OutputTensorInfo& OutputTensorInfo::set_layout(const Layout& layout) {
  notes_.layout = layout;
  return *this;
}

PostProcessSteps& PostProcessSteps::convert_element_type(std::optional<element::Type> type) {
  steps_.convert_element_type(type);
  return *this;
}

PostProcessSteps& PostProcessSteps::convert_layout(const Layout& layout) {
  steps_.convert_layout(layout);
  return *this;
}

PostProcessSteps& PostProcessSteps::convert_layout(const std::vector<uint64_t>& order) {
  steps_.convert_layout(order);
  return *this;
}

PostProcessSteps& PostProcessSteps::clamp(double least, double most) {
  steps_.clamp(least, most);
  return *this;
}

}  // namespace ferrule::preprocess
