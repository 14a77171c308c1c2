#include "formats/onnx/openvino/operands.hpp"
#include "ops/indexing.hpp"
#include "ops/sorting.hpp"

namespace ferrule::onnx::openvino {
namespace {

// The positions that sort a vector, or each row of a matrix. Equal keys keep their order.
Value sorting_order(Value keys, bool is_rising) {
  const int64_t last = keys.rank() - 1;
  return keys.graph().add_node(ops::TopK{last, is_rising}, {keys, length_of(keys, last)})[1];
}

Values lower_non_max_suppression(NodeContext& node) {
  Graph& graph = node.graph();
  const Value boxes = node.input(0), scores = node.input(1);
  const auto threshold = [&](size_t index) {
    return node.optional_input(index) ? cast(node.input(index), scores.type())
                                      : scalar_like(scores, 0);
  };
  const Value most = node.optional_input(2) ? list_input(node, 2) : integers(graph, {0});
  require(!node.optional_input(5) || constant_number(node, 5) == 0,
          "soft_nms_sigma is not supported");
  const auto has_centres = node.choice<int64_t>("box_encoding", {{"corner", 0}, {"center", 1}});
  Value rows =
      Delegate("NonMaxSuppression")
          .set("center_point_box", has_centres)({boxes, scores, most, threshold(3), threshold(4)});
  const auto scores_of_rows = [&] { return graph.add(ops::GatherND{}, {scores, rows}); };
  if (node.flag("sort_result_descending", true))
    rows = take(rows, 0, sorting_order(scores_of_rows(), false));

  const element::Type type = type_attribute(node, "output_type", element::i64);
  const Value scored =
      concat({cast(slice(rows, 1, 0, 2), scores.type()), unsqueeze(scores_of_rows(), {1})}, 1);
  return {cast(rows, type), scored, cast(length_of(rows, 0), type)};
}

Values lower_roi_align(NodeContext& node) {
  enum class Alignment : uint8_t { asymmetric, half_pixel_for_nn, half_pixel };
  using enum Alignment;
  const auto alignment =
      node.choice<Alignment>("aligned_mode", {{"asymmetric", asymmetric},
                                              {"half_pixel_for_nn", half_pixel_for_nn},
                                              {"half_pixel", half_pixel}});
  return {Delegate("RoiAlign")
              .set("mode", node.choice<const char*>("mode", {{"avg", "avg"}}))
              .set("coordinate_transformation_mode",
                   alignment == asymmetric ? "output_half_pixel" : "half_pixel")
              .set("output_height", node.get<int64_t>("pooled_h"))
              .set("output_width", node.get<int64_t>("pooled_w"))
              .with<int64_t>(node, {"sampling_ratio"})
              .with<float>(node, {"spatial_scale"})(
                  {node.input(0), shifted(node.input(1), alignment == half_pixel ? 0.5 : 0),
                   list_input(node, 2)})};
}

Values lower_roi_pooling(NodeContext& node) {
  const Integers bins{node.get<int64_t>("pooled_h"), node.get<int64_t>("pooled_w")};
  return {Delegate(node.choice<const char*>("method", {{"max", "MaxRoiPool"}}))
              .set("pooled_shape", bins)
              .with<float>(node, {"spatial_scale"})(node.inputs())};
}

// Each anchor has a centre, a size, an objectness and the classes' scores.
Values lower_region_yolo(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t coordinates = node.count("coords", 0), classes = node.count("classes", 0);
  const bool has_softmax = node.flag("do_softmax", true);
  const Value shape =
      concat({length_of(x, 0), integers(node.graph(), {-1, coordinates + 1 + classes}),
              size_of(x, 2, x.rank())},
             0);
  const auto part = [&](int64_t first, int64_t end) {
    return slice(reshape(x, shape), 2, first, end);
  };
  const auto squashed = [](Value y) { return apply(UnaryKind::sigmoid, y); };
  const Value scores = part(coordinates + 1, INT64_MAX);
  const Value y = reshape(concat({squashed(part(0, 2)), part(2, coordinates),
                                  squashed(part(coordinates, coordinates + 1)),
                                  has_softmax ? softmax(scores, 2) : squashed(scores)},
                                 2),
                          shape_of(x));
  if (!has_softmax) return {y};
  return {merge_axes(y, node.axis(x, 1), resolve_axis(node.integer("end_axis", -1), x.rank()) + 1)};
}

Value clipped_if(bool clips, Value boxes) {
  return clips ? apply({UnaryKind::clip, 0, 1}, boxes) : boxes;
}

// As [images, anchors, 4].
Value decode_boxes(NodeContext& node) {
  const auto as_boxes = [](Value x) {
    return reshape(x, concat({length_of(x, 0), integers(x.graph(), {-1, 4})}, 0));
  };
  const Value anchors = as_boxes(slice(node.input(2), 1, 0, 1));
  Value moves = as_boxes(node.input(0));
  if (!node.flag("variance_encoded_in_target"))
    moves = moves * as_boxes(slice(node.input(2), 1, 1, 2));
  if (node.choice<bool>("code_type", {{"caffe.PriorBoxParameter.CORNER", true},
                                      {"caffe.PriorBoxParameter.CENTER_SIZE", false}})) {
    return anchors + moves;
  }
  const Value near = slice(anchors, 2, 0, 2), far = slice(anchors, 2, 2, 4);
  const Value centres = slice(moves, 2, 0, 2) * (far - near) + (near + far) * 0.5;
  const Value reaches = exp(slice(moves, 2, 2, 4)) * (far - near) * 0.5;
  return concat({centres - reaches, centres + reaches}, 2);
}

// The scores that suppression leaves, as [images, classes, anchors]. All others are -infinity.
Value surviving_scores(NodeContext& node, Value boxes) {
  Graph& graph = node.graph();
  const Value shape = concat({lengths_of(boxes, 0, 2), integers(graph, {-1})}, 0);
  Value scores = transpose(reshape(node.input(1), shape), {0, 2, 1});
  const Value none = filled_like(scores, -ops::kInfinity), count = length_of(scores, 2);
  const Value background = integers(graph, {node.integer("background_label_id", 0)});
  scores = select(equal(unsqueeze(count_to(length_of(scores, 1)), {1}), background), none, scores);
  const Value threshold = scalar_like(scores, node.real("confidence_threshold", 0));
  if (const int64_t most = node.integer("top_k", -1); most >= 0) {
    const Values best = graph.add_node(ops::TopK{2}, {scores, min(integers(graph, {most}), count)});
    scores = graph.add(ops::ScatterElements{2}, {none, best[1], best[0]});
  }
  const Value rows = Delegate("NonMaxSuppression")(
      {boxes, scores, count, scalar_like(scores, node.get<float>("nms_threshold")), threshold});
  return graph.add(ops::ScatterND{}, {none, rows, graph.add(ops::GatherND{}, {scores, rows})});
}

// Rows of image, class, score and corners, in the order of the first three. Then comes a row that
// starts with -1, and zeros.
Values lower_detection_output(NodeContext& node) {
  require(node.flag("share_location", true) && node.flag("normalized") &&
              !node.flag("decrease_label_id"),
          "only share_location=true, normalized=true and decrease_label_id=false are supported");
  Graph& graph = node.graph();
  const Value boxes = clipped_if(node.flag("clip_before_nms"), decode_boxes(node));
  const Value scores = surviving_scores(node, boxes);
  const Value images = length_of(scores, 0), classes = length_of(scores, 1),
              anchors = length_of(scores, 2);

  const Integers kept = node.list<Integers>("keep_top_k");
  const int64_t each_class = node.integer("top_k", -1);
  const Value room = !kept.empty() && kept[0] > 0 ? integers(graph, {kept[0]})
                     : each_class > 0             ? classes * static_cast<double>(each_class)
                                                  : classes * anchors;
  const Values best =
      graph.add_node(ops::TopK{1}, {merge_axes(scores, 1, 3), min(room, classes * anchors)});
  const Value image = expand(unsqueeze(count_to(images), {1}), shape_of(best[1]));
  const Value label = best[1] / anchors, anchor = best[1] - label * anchors;
  const auto column = [&](Value x) { return unsqueeze(cast(flattened(x), scores.type()), {1}); };
  const Value corners = take(merge_axes(boxes, 0, 2), 0, flattened(image * anchors + anchor));
  const Value rows = concat({column(image), column(label), column(best[0]),
                             clipped_if(node.flag("clip_after_nms"), corners)},
                            1);

  const Value is_found = flattened(less(scalar_like(scores, -ops::kInfinity), best[0]));
  const Value order =
      sorting_order(select(is_found, flattened(image * classes + label), images * classes), true);
  const Value places = unsqueeze(count_to(images * room), {1});
  const Value found = reduce(ReduceKind::sum, cast(is_found, element::i64), {0});
  const Value sorted =
      take(rows, 0, take(order, 0, min(squeeze(places, {1}), length_of(order, 0) - 1)));
  const Value end_mark = graph.add_constant(make_tensor<float>({7}, {-1, 0, 0, 0, 0, 0, 0}));
  const Value after =
      select(equal(places, found), cast(end_mark, scores.type()), scalar_like(scores, 0));
  return {unsqueeze(select(less(places, found), sorted, after), {0, 1})};
}

constexpr Lowering kDetectionLayerTable[] = {
    {"DetectionOutput", lower_detection_output},
    {"NonMaxSuppression", lower_non_max_suppression},
    {"ROIAlign", lower_roi_align},
    {"ROIPooling", lower_roi_pooling},
    {"RegionYolo", lower_region_yolo},
};

}  // namespace

extern constexpr Family kDetectionLayers = kDetectionLayerTable;

}  // namespace ferrule::onnx::openvino
