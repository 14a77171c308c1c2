#include "ops/resize.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/assembly.hpp"

namespace ferrule::onnx {
namespace {

using ops::Resize;
using enum Resize::Sampling;
using enum Resize::Coordinates;
using enum Resize::Fit;

// `inputs` are those of the core operator.
Value resize(const Resize& op, Values inputs) {
  const element::Type type = inputs[0].type();
  Graph& graph = inputs[0].graph();
  if (!op.interpolates() || element::is_real(type)) return graph.add(op, inputs);
  inputs[0] = cast(inputs[0], element::size_of(type) == 1 ? element::f32 : element::f64);
  return cast(apply(UnaryKind::round, graph.add(op, inputs)), type);
}

Resize::Sampling sampling_of(NodeContext& node, Resize::Sampling nearest) {
  return node.choice<Resize::Sampling>(
      "mode", {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}});
}

// Also Resize in opset 10.
Values lower_upsample(NodeContext& node) {
  const Value x = node.input(0);
  const Resize op{all_axes(x.rank()), sampling_of(node, floor), asymmetric};
  require(op.sampling != cubic, "the mode 'cubic' needs Resize in opset 11 or later");
  return {resize(op, {x, node.operand(1, "scales", 9)})};
}

Values lower_resize(NodeContext& node) {
  if (node.opset() < 11) return lower_upsample(node);
  // Before opset 13, an empty tensor stood for an input that was left out.
  const auto is_given = [](Value value) { return value && value.shape() != Dims{0}; };
  const Value x = node.input(0), scales = node.optional_input(2), sizes = node.optional_input(3);
  require(is_given(scales) != is_given(sizes), "it needs either scales or sizes");

  const auto nearest =
      node.choice<Resize::Sampling>("nearest_mode", {{"round_prefer_floor", round_prefer_floor},
                                                     {"round_prefer_ceil", round_prefer_ceil},
                                                     {"floor", floor},
                                                     {"ceil", ceil}});
  const auto coordinates = node.choice<Resize::Coordinates>(
      "coordinate_transformation_mode", {{"half_pixel", half_pixel},
                                         {"half_pixel_symmetric", half_pixel_symmetric},
                                         {"pytorch_half_pixel", pytorch_half_pixel},
                                         {"tf_half_pixel_for_nn", tf_half_pixel_for_nn},
                                         {"align_corners", align_corners},
                                         {"asymmetric", asymmetric},
                                         {"tf_crop_and_resize", tf_crop_and_resize}});
  const auto fit = node.choice<Resize::Fit>(
      "keep_aspect_ratio_policy",
      {{"stretch", stretch}, {"not_larger", not_larger}, {"not_smaller", not_smaller}});
  const Resize op{
      .axes = resolve_axes(node.find<Integers>("axes").value_or(all_axes(x.rank())), x.rank()),
      .sampling = sampling_of(node, nearest),
      .coordinates = coordinates,
      .fit = is_given(sizes) ? fit : stretch,
      .antialiases = node.flag("antialias"),
      .excludes_outside = node.flag("exclude_outside"),
      .cubic_slope = node.real("cubic_coeff_a", -0.75F),
      .outside = node.real("extrapolation_value", 0)};
  Values inputs{x, is_given(sizes) ? sizes : scales};
  if (coordinates == tf_crop_and_resize) {
    const Value roi = node.optional_input(1);
    require(is_given(roi), "tf_crop_and_resize needs a roi");
    inputs.push_back(cast(roi, element::f64));
  }
  return {resize(op, inputs)};
}

Values lower_center_crop_pad(NodeContext& node) {
  const Value x = node.input(0), lengths = shape_of(x);
  const Axes axes =
      resolve_axes(node.find<Integers>("axes").value_or(all_axes(x.rank())), x.rank());
  const Value growth = replace_at(lengths, axes, cast(node.input(1), element::i64)) - lengths;
  const Value before = growth / scalar_like(growth, 2);
  const Value pads = concat({before, growth - before}, 0);
  return {node.graph().add(ops::Pad{}, {x, pads, blank_like(x)})};
}

constexpr Lowering kResizingTable[] = {
    {"CenterCropPad", lower_center_crop_pad, Halves::kept},
    {"Resize", lower_resize},
    {"Upsample", lower_upsample},
};

}  // namespace

extern constexpr Family kResizingOperators = kResizingTable;

}  // namespace ferrule::onnx
