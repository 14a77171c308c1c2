#include "formats/onnx/openvino/operands.hpp"

namespace ferrule::onnx::openvino {
namespace {

enum class Filter : uint8_t {
  nearest,
  linear,
  linear_onnx,
  cubic,
  bilinear_pillow,
  bicubic_pillow
};

/// The axes, and for each its new length (i64) or its scale (f32). The versions differ in this.
struct Resizing {
  Axes axes;
  Value targets;

  explicit Resizing(NodeContext& node) {
    const int64_t rank = node.input(0).rank();
    if (node.opset() < 4) {
      axes = resolve_axes(node.get<Integers>("axes"), rank);
      targets = list_input(node, 1);
      if (targets.shape()[0] == rank) targets = pick(targets, axes);
      return;
    }
    const size_t scales_index = node.opset() < 11 ? 2 : 1;
    const bool has_axes = bool(node.optional_input(scales_index + 1));
    axes = has_axes ? axes_input(node, scales_index + 1, rank) : all_axes(rank);
    const bool has_sizes =
        node.choice<bool>("shape_calculation_mode", {{"sizes", true}, {"scales", false}});
    targets = has_sizes ? list_input(node, 1) : cast(node.input(scales_index), element::f32);
  }

  bool has_sizes() const { return targets.type() == element::i64; }
  /// Throws if some axes grow while others shrink.
  bool shrinks(Value x) const {
    const std::vector<double> numbers = to_vector<double>(constant_of(targets));
    bool some_shrink = false, some_grow = false;
    for (size_t i = 0; i < std::min(axes.size(), numbers.size()); ++i) {
      const double same = has_sizes() ? static_cast<double>(x.shape()[axes[i]].value()) : 1;
      some_shrink |= numbers[i] < same;
      some_grow |= numbers[i] > same;
    }
    require(!some_shrink || !some_grow, "the 'simple' rounding cannot both grow and shrink");
    return some_shrink;
  }
};

Value padded_input(NodeContext& node) {
  const Value x = node.input(0);
  Integers pads = node.list<Integers>("pads_begin"), after = node.list<Integers>("pads_end");
  pads.resize(x.rank());
  after.resize(x.rank());
  pads.insert(pads.end(), after.begin(), after.end());
  return pads == Integers(pads.size()) ? x : Delegate("Pad")({x, integers(node.graph(), pads)});
}

std::string coordinates_of(NodeContext& node) {
  if (node.opset() < 4) return node.flag("align_corners", true) ? "align_corners" : "asymmetric";
  return node.find<std::string>("coordinate_transformation_mode").value_or("half_pixel");
}

Values lower_interpolate(NodeContext& node) {
  using enum Filter;
  const Value x = padded_input(node);
  const Resizing resizing(node);
  const auto filter = node.choice<Filter>("mode", {{"nearest", nearest},
                                                   {"linear", linear},
                                                   {"linear_onnx", linear_onnx},
                                                   {"cubic", cubic},
                                                   {"bilinear_pillow", bilinear_pillow},
                                                   {"bicubic_pillow", bicubic_pillow}});
  const bool is_pillow = filter >= bilinear_pillow;
  const int64_t antialiases = is_pillow || (filter == linear && node.flag("antialias")) ? 1 : 0;

  Delegate resize("Resize");
  resize.set("axes", Integers(resizing.axes))
      .set("mode", filter == nearest                             ? "nearest"
                   : filter == cubic || filter == bicubic_pillow ? "cubic"
                                                                 : "linear")
      .set("coordinate_transformation_mode", is_pillow ? "half_pixel" : coordinates_of(node))
      .set("antialias", antialiases)
      .set("exclude_outside", antialiases)
      .set("cubic_coeff_a", node.real("cube_coeff", -0.75F));
  if (filter == nearest) {
    const std::string rounding = node.find<std::string>("nearest_mode")
                                     .value_or(node.opset() < 4 ? "simple" : "round_prefer_floor");
    resize.set("nearest_mode", rounding != "simple"  ? rounding
                               : resizing.shrinks(x) ? "ceil"
                                                     : "floor");
  }
  return {resizing.has_sizes() ? resize({x, {}, {}, resizing.targets})
                               : resize({x, {}, resizing.targets})};
}

constexpr Lowering kInterpolatingLayerTable[] = {
    {"Interpolate", lower_interpolate},
};

}  // namespace

extern constexpr Family kInterpolatingLayers = kInterpolatingLayerTable;

}  // namespace ferrule::onnx::openvino
