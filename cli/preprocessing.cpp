#include "preprocessing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "bench/shape_flags.hpp"
#include "conversion.hpp"
#include "ferrule/core.hpp"
#include "ferrule/error.hpp"
#include "ferrule/model_builder.hpp"
#include "ferrule/preprocess.hpp"
#include "input_files.hpp"
#include "text.hpp"

namespace ferrule::cli {
namespace {

using preprocess::PrePostProcessor;

// Its own layout, or else what its shape suggests. Empty if it does not look like an image.
Layout image_layout(const Port& input) {
  if (layout::has_channels(input.get_layout())) return input.get_layout();
  const PartialShape& shape = input.get_partial_shape();
  if (shape.size() != 3 && shape.size() != 4) return {};
  const std::string batch = shape.size() == 4 ? "N" : "";
  const Dimension &first = shape[batch.size()], &last = shape[shape.size() - 1];
  const auto counts_colors = [](const Dimension& axis) { return axis == 3 || axis == 1; };
  if (counts_colors(first) && (first == 3 || last != 3)) return batch + "CHW";
  if (counts_colors(last)) return batch + "HWC";
  return first.is_dynamic() && !batch.empty() ? "NCHW" : "";
}

Layout require_image_layout(const Port& input) {
  Layout layout = image_layout(input);
  const PartialShape& shape = input.get_partial_shape();
  if (!layout::has_height(layout) || !layout::has_width(layout) || !shape.has_rank() ||
      !(shape[layout.get_axis("C", shape.size())].accepts(3) ||
        shape[layout.get_axis("C", shape.size())] == 1)) {
    throw Error(fmt::format(
        "input '{}' has the shape {}, which is not that of an image with 1 or 3 channels",
        input.get_any_name(), shape.to_string()));
  }
  return layout;
}

// benchmark_app also takes the spellings FP32, FP16, FP64 and BOOL.
element::Type parse_type(const std::string& text) {
  const std::string word = lower_case(text);
  return Any(word == "bool"           ? "boolean"
             : word.starts_with("fp") ? "f" + word.substr(2)
                                      : word)
      .as<element::Type>();
}

bool is_named(const Port& port, const std::string& name) {
  return port.get_any_name() == name || port.has_alias(name);
}

void set_types(PrePostProcessor& steps, const Model& model, const PreprocessingOptions& options) {
  for (size_t index = 0; !options.input_type.empty() && index < model.inputs().size(); ++index) {
    steps.input(index).tensor().set_element_type(parse_type(options.input_type));
  }
  for (size_t index = 0; !options.output_type.empty() && index < model.outputs().size(); ++index) {
    steps.output(index).tensor().set_element_type(parse_type(options.output_type));
  }
  for (const std::string& item : split(options.types_by_name, ',')) {
    const size_t colon = item.rfind(':');
    if (colon == std::string::npos)
      throw Error(fmt::format("-iop takes NAME:TYPE, not '{}'", item));
    const std::string name = item.substr(0, colon);
    const element::Type type = parse_type(item.substr(colon + 1));
    if (std::ranges::any_of(model.inputs(),
                            [&](const Port& port) { return is_named(port, name); })) {
      steps.input(name).tensor().set_element_type(type);
    } else {
      steps.output(name).tensor().set_element_type(type);
    }
  }
}

}  // namespace

void add_preprocessing(Model& model, const PreprocessingOptions& options) {
  for (const auto& [name, layout] : parse_layouts(options.layout, model))
    model.set_layout(model.input(name), layout);
  const auto means = parse_numbers("--mean_values", options.means, model);
  const auto scales = parse_numbers("--scale_values", options.scales, model);
  PrePostProcessor steps({std::shared_ptr<Model>(), &model});
  set_types(steps, model, options);
  for (const Port& input : model.inputs()) {
    const std::string& name = input.get_any_name();
    const Layout layout = image_layout(input);
    const bool reverses = options.reverses_channels && !layout.empty();
    if (!reverses && !means.contains(name) && !scales.contains(name)) continue;
    steps.input(name).model().set_layout(layout);
    preprocess::PreProcessSteps& own = steps.input(name).preprocess().convert_element_type();
    if (reverses) own.reverse_channels();
    if (means.contains(name)) own.mean(means.at(name));
    if (scales.contains(name)) own.scale(scales.at(name));
  }
  if (!steps.to_string().empty()) steps.build();
}

PartialShape shape_for_image(const Tensor& image, const Port& input) {
  const Layout layout = require_image_layout(input);
  PartialShape shape = input.get_partial_shape();
  const std::map<std::string, int64_t> own{
      {"H", image.get_shape()[0]}, {"W", image.get_shape()[1]}, {"C", 3}};
  for (const auto& [name, length] : own) {
    Dimension& axis = shape[layout.get_axis(name, shape.size())];
    axis = axis.accepts(length)             ? length
           : length < axis.get_min_length() ? axis.get_min_length()
                                            : axis.get_max_length();
  }
  return shape;
}

Tensor fit_image(const Tensor& image, const Port& input, const Shape& shape) {
  const Layout layout = require_image_layout(input);
  // One image, which Expand then repeats.
  std::vector<std::string> axes = layout.get_names(shape.size());
  Shape single = shape;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] == "C" || axes[axis] == "H" || axes[axis] == "W") continue;
    single[axis] = 1;
    axes[axis] = fmt::format("OTHER{}", axis);
  }
  Shape lengths = shape;
  const ModelBuilder repeater{
      .inputs = {Port("image", element::u8, single)},
      .outputs = {Port("batch", element::u8, shape)},
      .weights = {{"shape", Tensor(element::i64, {std::ssize(lengths)}, lengths.data())}},
      .nodes = {{.op_type = "Expand", .inputs = {"image", "shape"}, .outputs = {"batch"}}},
  };
  PrePostProcessor steps(repeater.build());
  preprocess::InputInfo& source = steps.input();
  source.tensor().set_from(image).set_layout("HWC").set_color_format(preprocess::ColorFormat::RGB);
  source.model().set_layout("[" + join(axes, ",") + "]");
  if (shape[layout.get_axis("C", shape.size())] == 1)
    source.preprocess().convert_color(preprocess::ColorFormat::GRAY);
  source.preprocess().resize(preprocess::ResizeAlgorithm::RESIZE_BILINEAR_PILLOW);
  return convert_input(
      run_once(Core().compile_model(steps.build(), "CPU"), {image}).get_output_tensor(), input);
}

}  // namespace ferrule::cli
