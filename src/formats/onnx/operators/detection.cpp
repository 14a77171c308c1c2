#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/sampling.hpp"
#include "ops/suppression.hpp"

namespace ferrule::onnx {
namespace {

using ops::RegionPool;

Values lower_non_max_suppression(NodeContext& node) {
  Value boxes = node.input(0);
  require(boxes.rank() == 3 && may_equal(boxes.shape()[2], 4),
          "expected four numbers for each box of each image, found {}", boxes.shape());
  if (node.flag("center_point_box")) {
    const Value centres = slice(boxes, 2, 0, 2), reaches = slice(boxes, 2, 2, 4) * 0.5;
    boxes = concat({centres - reaches, centres + reaches}, 2);
  }
  const auto scalar_or = [&](size_t index, Value otherwise) {
    const Value given = node.optional_input(index);
    return given && given.shape() != Dims{0} ? as_scalar(given) : otherwise;
  };
  const Value zero = integers(node.graph(), {0});
  Values inputs{boxes, node.input(1), scalar_or(2, zero), scalar_or(3, scalar_like(boxes, 0))};
  if (const Value threshold = scalar_or(4, {})) inputs.push_back(threshold);
  const Values found = node.graph().add_node(ops::NonMaxSuppression{}, inputs);
  return {slice(found[0], 0, zero, found[1])};
}

Values lower_roi_align(NodeContext& node) {
  using enum RegionPool::Kind;
  const bool is_half_pixel = node.choice<bool>(
      "coordinate_transformation_mode", {{"half_pixel", true}, {"output_half_pixel", false}});
  const RegionPool op{
      node.choice<RegionPool::Kind>("mode", {{"avg", average}, {"max", largest_term}}),
      node.integer("output_height", 1),
      node.integer("output_width", 1),
      node.real("spatial_scale", 1),
      node.integer("sampling_ratio", 0),
      is_half_pixel && node.opset() >= 16};
  return {node.graph().add(op, {node.input(0), node.input(1), node.input(2)})};
}

Values lower_max_roi_pool(NodeContext& node) {
  const Value rois = node.input(1);
  const Integers bins = node.get<Integers>("pooled_shape");
  require(bins.size() == 2, "the pooled_shape must be two numbers, not {}", bins);
  require(rois.rank() == 2 && may_equal(rois.shape()[1], 5),
          "expected five numbers for each region, found {}", rois.shape());
  const RegionPool op{RegionPool::Kind::max, bins[0], bins[1], node.real("spatial_scale", 1)};
  const Value owners = cast(squeeze(slice(rois, 1, 0, 1), {1}), element::i64);
  return {node.graph().add(op, {node.input(0), slice(rois, 1, 1, 5), owners})};
}

constexpr Lowering kDetectionTable[] = {
    {"MaxRoiPool", lower_max_roi_pool},
    {"NonMaxSuppression", lower_non_max_suppression},
    {"RoiAlign", lower_roi_align},
};

}  // namespace

extern constexpr Family kDetectionOperators = kDetectionTable;

}  // namespace ferrule::onnx
