#include "formats/onnx/operators/normalization.hpp"

#include "formats/onnx/openvino/operands.hpp"
#include "ops/spread.hpp"

namespace ferrule::onnx::openvino {
namespace {

template <Value (*Function)(Value, int64_t)>
Values along_one_axis(NodeContext& node) {
  return {Function(node.input(0), node.axis(node.input(0), 1))};
}

Axes axes_of_mvn(NodeContext& node, int64_t rank) {
  if (node.optional_input(1)) return axes_input(node, 1, rank);
  const Axes listed = resolve_axes(node.list<Integers>("reduction_axes"), rank);
  return listed.empty() ? axes_between(node.flag("across_channels") ? 1 : 2, rank) : listed;
}

Values lower_mvn(NodeContext& node) {
  const Value x = node.input(0);
  const Axes axes = axes_of_mvn(node, x.rank());
  const auto epsilon = node.get<float>("eps");
  const bool divides = node.flag("normalize_variance", true);
  const bool is_inside =
      node.choice<bool>("eps_mode", {{"inside_sqrt", true}, {"outside_sqrt", false}});
  if (divides && is_inside && axes == Axes{2} && is_grouped_image(x)) {
    const auto each = [&](double number) {
      return expand(scalar_like(x, number), length_of(x, 1));
    };
    return {Delegate("InstanceNormalization").set("epsilon", epsilon)({x, each(1), each(0)})};
  }
  if (divides && is_inside && axes.size() == 1) {
    const int64_t axis = axes.front(), rank = x.rank();
    const Value rows =
        node.graph().add(ops::LayerNorm{epsilon}, {rotate_axes(x, axis, axis + 1, rank)});
    return {rotate_axes(rows, axis, rank - 1, rank)};
  }
  const Value mean = reduce(ReduceKind::mean, x, axes);
  if (!divides) return {x - mean};
  const Value variance = spread(ops::Spread::Kind::variance, x, axes, mean);
  return {(x - mean) * (1 / (is_inside ? sqrt(variance + epsilon) : sqrt(variance) + epsilon))};
}

Value sum_of_squares(Value x, const Axes& axes) {
  return axes.empty() ? x * x : reduce(ReduceKind::sum, x * x, axes);
}

Values lower_normalize_l2(NodeContext& node) {
  const Value x = node.input(0), sum = sum_of_squares(x, axes_input(node, 1, x.rank()));
  const auto kind =
      node.choice<BinaryKind>("eps_mode", {{"add", BinaryKind::add}, {"max", BinaryKind::max}});
  return {x / sqrt(apply(kind, sum, scalar_like(x, node.get<float>("eps"))))};
}

Values lower_grn(NodeContext& node) {
  const Value x = node.input(0);
  return {x / sqrt(sum_of_squares(x, {1}) + node.get<float>("bias"))};
}

Values lower_lrn(NodeContext& node) {
  require(constant_list(node, 1) == Integers{1}, "only LRN across the channels is supported");
  return {lower_as("LRN", node)};
}

Values lower_batch_norm(NodeContext& node) {
  Values inputs = node.inputs();
  require(inputs.size() == 5, "expected 5 inputs, found {}", inputs.size());
  // Before opset 5 the data came after the scale and the bias.
  if (inputs[0].rank() < inputs[2].rank())
    std::rotate(inputs.begin(), inputs.begin() + 2, inputs.begin() + 3);
  return {Delegate("BatchNormalization").with<float>(node, {"epsilon"})(inputs)};
}

Values lower_group_normalization(NodeContext& node) {
  return {normalize_groups(node.input(0), node.get<int64_t>("num_groups"),
                           node.get<float>("epsilon"), node.input(1), node.input(2))};
}

constexpr Lowering kNormalizingLayerTable[] = {
    {"BatchNormInference", lower_batch_norm},
    {"GRN", lower_grn},
    {"GroupNormalization", lower_group_normalization},
    {"LRN", lower_lrn},
    {"LogSoftmax", along_one_axis<log_softmax>},
    {"MVN", lower_mvn},
    {"NormalizeL2", lower_normalize_l2},
    {"SoftMax", along_one_axis<softmax>},
    {"Softmax", along_one_axis<softmax>},
};

}  // namespace

extern constexpr Family kNormalizingLayers = kNormalizingLayerTable;

}  // namespace ferrule::onnx::openvino
