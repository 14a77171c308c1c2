#include "ops/normalization.hpp"

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/pooling.hpp"

namespace ferrule::onnx {
namespace {

Value softmax(Value x, int64_t axis) { return x.graph().add(ops::Softmax{axis}, {x}); }

Value log_softmax(Value x, int64_t axis) {
  const Value lowered = x - reduce(ReduceKind::max, x, {axis});
  // The peak's term in the sum of exponentials is 1, which would swamp the rest where they are
  // small. So they are added without it, and log(1 + rest) is taken as softplus(log(rest)).
  const auto sum = [&](Value terms) { return reduce(ReduceKind::sum, terms, {axis}); };
  const Value zero = scalar_like(x, 0), is_peak = equal(lowered, zero);
  const Value rest = sum(select(is_peak, zero, exp(lowered))) + (sum(cast(is_peak, x.type())) - 1);
  return lowered - apply(UnaryKind::softplus, log(rest));
}

// Before opset 13 these took all the axes from `axis` on as one.
template <Value (*Function)(Value, int64_t)>
Values along_axis(NodeContext& node) {
  const Value x = node.input(0);
  const bool merges = node.opset() < 13;
  const int64_t axis = node.axis(x, merges ? 1 : -1);
  if (!merges || axis == x.rank() - 1) return {Function(x, axis)};
  return {reshape(Function(merge_axes(x, axis, x.rank()), axis), shape_of(x))};
}

float epsilon_of(NodeContext& node) {
  node.ignore({"stash_type"});  // statistics are never computed in less than f32
  return node.real("epsilon", 1e-5F);
}

// Over all the axes from `first` on.
Value normalize(const ops::LayerNorm& op, Value x, int64_t first) {
  const Value rows = x.graph().add(op, {merge_axes(x, first, x.rank())});
  return first == x.rank() - 1 ? rows : reshape(rows, shape_of(x));
}

Value normalize(const ops::LayerNorm& op, Value x, int64_t first, Value scale, Value bias) {
  const auto is_one_per_column = [&](Value vector) {
    const Dim& columns = x.shape().back();
    // A length of 1 may have to broadcast.
    return vector.rank() == 1 && vector.shape()[0].is_constant() &&
           (vector.shape()[0] != 1 || columns == 1);
  };
  if (first == x.rank() - 1 && is_one_per_column(scale) && (!bias || is_one_per_column(bias))) {
    return x.graph().add(op, bias ? Values{x, scale, bias} : Values{x, scale});
  }
  const Value y = normalize(op, x, first) * scale;
  return bias ? y + bias : y;
}

Values lower_layer_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.axis(x, -1);
  const ops::LayerNorm op{epsilon_of(node)};
  const Value y = normalize(op, x, axis, node.input(1), node.optional_input(2));
  if (node.output_count() == 1) return {y};

  const Axes axes = axes_between(axis, x.rank());
  const Value mean = reduce(ReduceKind::mean, x, axes);
  const Value deviation = x - mean;
  const Value variance = reduce(ReduceKind::mean, deviation * deviation, axes);
  const element::Type type = element_type(node.integer("stash_type", 1));
  return {y, cast(mean, type), cast(1 / sqrt(variance + op.epsilon), type)};
}

Values lower_rms_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const ops::LayerNorm op{epsilon_of(node), /*subtracts_mean=*/false};
  return {normalize(op, x, node.axis(x, -1), cast(node.input(1), x.type()), {})};
}

Values lower_instance_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const Value scale = per_channel(node.input(1), x), bias = per_channel(node.input(2), x);
  return {normalize({epsilon_of(node)}, x, 2) * scale + bias};
}

Values lower_group_normalization(NodeContext& node) {
  const Value x = node.input(0), scale = node.input(1), bias = node.input(2);
  const auto count = node.get<int64_t>("num_groups");
  require(x.rank() >= 2 && count > 0, "{} cannot have {} groups of channels", x.shape(), count);
  const Value groups = integers(node.graph(), {count});
  const Values lengths{length_of(x, 0), groups, length_of(x, 1) / groups, size_of(x, 2, x.rank())};
  const Value y = normalize({epsilon_of(node)}, reshape(x, concat(lengths, 0)), 2);

  const auto affine = [&](Value z) { return z * per_channel(scale, z) + per_channel(bias, z); };
  // Before opset 21 there was a scale and a bias for each group, not for each channel.
  return {node.opset() < 21 ? reshape(affine(y), shape_of(x)) : affine(reshape(y, shape_of(x)))};
}

Values lower_batch_normalization(NodeContext& node) {
  node.require_default("training_mode", 0);
  node.require_default("spatial", 1);
  node.ignore({"momentum"});
  const Value x = node.input(0);
  const auto parameter = [&](size_t index) {
    const Value vector = cast(node.input(index), x.type());
    return x.rank() == 1 ? vector : per_channel(vector, x);
  };
  const Value scale = parameter(1), bias = parameter(2), mean = parameter(3),
              variance = parameter(4);
  const Value factor = scale / sqrt(variance + epsilon_of(node));
  return {x * factor + (bias - mean * factor)};
}

Values lower_lp_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const Axes axes{node.axis(x, -1)};
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Value norm = p == 1 ? reduce(ReduceKind::sum, abs(x), axes) : l2_norm(x, axes);
  const Value zero = scalar_like(x, 0);
  return {select(equal(norm, zero), zero, x / norm)};
}

// The mean square over neighbouring channels is a pool, with the channels as its first axis.
Values lower_lrn(NodeContext& node) {
  const Value x = node.input(0);
  require(x.rank() >= 2, "the input {} has no channels", x.shape());
  ops::Window window{std::vector<ops::WindowAxis>(x.rank() - 1), ops::Window::Padding::same_upper};
  window.axes.front().size = node.get<int64_t>("size");
  const ops::Pool pool{ops::Pool::Kind::average_with_padding, window};
  const Value mean = squeeze(node.graph().add(pool, {unsqueeze(x * x, {1})}), {1});
  const Value base = mean * node.real("alpha", 1e-4F) + node.real("bias", 1);
  return {x / apply(BinaryKind::power, base, scalar_like(x, node.real("beta", 0.75F)))};
}

constexpr Lowering kTable[] = {
    {"BatchNormalization", lower_batch_normalization},
    {"GroupNormalization", lower_group_normalization},
    {"InstanceNormalization", lower_instance_normalization},
    {"LRN", lower_lrn},
    {"LayerNormalization", lower_layer_normalization},
    {"LogSoftmax", along_axis<log_softmax>},
    {"LpNormalization", lower_lp_normalization},
    {"RMSNormalization", lower_rms_normalization},
    {"Softmax", along_axis<softmax>},
};

}  // namespace

extern constexpr Family kNormalizingOperators = kTable;

}  // namespace ferrule::onnx
