#include "formats/onnx/operators/normalization.hpp"

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/normalization.hpp"
#include "ops/pooling.hpp"
#include "ops/spread.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {
namespace {

using SpreadKind = ops::Spread::Kind;

// Before opset 13 these took all the axes from `axis` on as one.
template <Value (*Function)(Value, int64_t)>
Values lower_along_axis(NodeContext& node) {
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
  const Value variance = spread(SpreadKind::variance, x, axes, mean);
  const element::Type type = element_type(node.integer("stash_type", 1));
  return {y, cast(mean, type), cast(1 / sqrt(variance + op.epsilon), type)};
}

Values lower_rms_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const ops::LayerNorm op{epsilon_of(node), /*subtracts_mean=*/false};
  return {normalize(op, x, node.axis(x, -1), cast(node.input(1), x.type()), {})};
}

// Over the axes after the channels. `pooled` may share a statistic among channels.
Value normalize_channels(Value x, float epsilon, Value scale, Value bias, auto pooled) {
  scale = per_channel(scale, x);
  const Axes axes = axes_between(2, x.rank());
  const Value mean = pooled(reduce(ReduceKind::mean, x, axes));
  const Value variance = pooled(spread(SpreadKind::variance, x, axes, mean));
  return (x - mean) * (scale / sqrt(variance + epsilon)) + per_channel(bias, x);
}

// The number of groups, and of channels in each.
Value shape_of_groups(Value x, int64_t groups) {
  require(x.rank() >= 2 && groups > 0 && may_be_multiple(x.shape()[1], groups),
          "{} cannot have {} groups of channels", x.shape(), groups);
  const Value count = integers(x.graph(), {groups});
  return concat({count, length_of(x, 1) / count}, 0);
}

// Turns a number for each group into one for each channel.
Value repeat_in_groups(Value vector, Value x, int64_t groups) {
  return merge_axes(expand(reshape(vector, Shape{groups, 1}), shape_of_groups(x, groups)), 0, 2);
}

Values lower_group_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const auto groups = node.get<int64_t>("num_groups");
  const auto parameter = [&](size_t index) {
    // Before opset 21 there was a scale and a bias for each group, not for each channel.
    return node.opset() < 21 ? repeat_in_groups(node.input(index), x, groups) : node.input(index);
  };
  return {normalize_groups(x, groups, epsilon_of(node), parameter(1), parameter(2))};
}

Values lower_instance_normalization(NodeContext& node) {
  const Value x = node.input(0), scale = node.input(1), bias = node.input(2);
  if (!is_grouped_image(x)) {
    return {normalize_channels(x, epsilon_of(node), scale, bias, std::identity())};
  }
  const Value image = x.input(0);
  const int64_t groups = x.shape()[1].value();
  const Value y =
      normalize_groups(image, groups, epsilon_of(node), repeat_in_groups(scale, image, groups),
                       repeat_in_groups(bias, image, groups));
  return {reshape(y, shape_of(x))};
}

// It widens halves itself, since the running statistics have a type of their own.
Values lower_batch_normalization(NodeContext& node) {
  const element::Type type = node.input(0).type();
  const Value x = widened(node.input(0));
  const bool is_per_channel = node.flag("spatial", true) && x.rank() > 1;
  const auto parameter = [&](size_t index) {
    const Value given = cast(node.input(index), x.type());
    return is_per_channel ? per_channel(given, x) : given;
  };
  const Value scale = parameter(1), bias = parameter(2);
  const auto factor_for = [&](Value variance) { return scale / sqrt(variance + epsilon_of(node)); };
  const float momentum = node.real("momentum", 0.9F);
  if (!node.flag("training_mode")) {
    const Value factor = factor_for(parameter(4));
    return {cast(x * factor + (bias - parameter(3) * factor), type)};
  }

  Axes axes = all_axes(x.rank());
  erase(axes, 1);
  const Value mean = reduce(ReduceKind::mean, x, axes);
  const Value variance = spread(SpreadKind::variance, x, axes, mean);
  const auto updated = [&](size_t index, Value current) {
    const Value running = parameter(index) * momentum + current * (1.0 - momentum);
    return cast(reshape(running, Shape{-1}), node.input(index).type());
  };
  return {cast((x - mean) * factor_for(variance) + bias, type), updated(3, mean),
          updated(4, variance)};
}

Values lower_mean_variance_normalization(NodeContext& node) {
  const Value x = node.input(0);
  Axes axes = resolve_axes(node.find<Integers>("axes").value_or(Integers{0, 2, 3}), x.rank());
  if (axes.empty()) axes = all_axes(x.rank());
  const Value mean = reduce(ReduceKind::mean, x, axes);
  const Value deviation = sqrt(spread(SpreadKind::variance, x, axes, mean));
  return {(x - mean) / (deviation + node.real("epsilon", 1e-9F))};
}

Values lower_lp_normalization(NodeContext& node) {
  const Value x = node.input(0);
  const Axes axes{node.axis(x, -1)};
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  const Value norm =
      p == 1 ? reduce(ReduceKind::sum, abs(x), axes) : spread(SpreadKind::norm, x, axes);
  return {x / select(equal(norm, scalar_like(x, 0)), scalar_like(x, 1), norm)};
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
  const float beta = node.real("beta", 0.75F);
  // The usual exponent takes two roots, which cost a tenth of a general power.
  if (beta == 0.75F) return {x / (sqrt(base) * sqrt(sqrt(base)))};
  return {x / apply(BinaryKind::power, base, scalar_like(x, beta))};
}

constexpr Lowering kNormalizingTable[] = {
    {"BatchNormalization", lower_batch_normalization, Halves::kept},
    {"GroupNormalization", lower_group_normalization},
    {"InstanceNormalization", lower_instance_normalization},
    {"LRN", lower_lrn},
    {"LayerNormalization", lower_layer_normalization},
    {"LogSoftmax", lower_along_axis<log_softmax>},
    {"LpNormalization", lower_lp_normalization},
    {"MeanVarianceNormalization", lower_mean_variance_normalization},
    {"RMSNormalization", lower_rms_normalization},
    {"Softmax", lower_along_axis<softmax>},
};

}  // namespace

bool is_grouped_image(Value x) {
  if (!x.is<ops::Reshape>() || x.rank() != 3 || x.input(0).rank() < 3) return false;
  const Dims& image = x.input(0).shape();
  const Dim& groups = x.shape()[1];
  return x.shape()[0] == image[0] && groups.is_constant() && groups != 0 &&
         image[1].is_constant() && image[1].value() % groups.value() == 0;
}

Value log_softmax(Value x, int64_t axis) {
  const Value peak = reduce(ReduceKind::max, x, {axis});
  return (x - peak) - spread(SpreadKind::log_sum_exp, x, {axis}, peak);
}

Value normalize_groups(Value x, int64_t groups, float epsilon, Value scale, Value bias) {
  const Value shape = concat({length_of(x, 0), shape_of_groups(x, groups)}, 0);
  // Reshaping `x` itself into groups would take a copy if it is channels-last.
  const auto pooled = [&](Value statistic) {
    const Value means = reduce(ReduceKind::mean, reshape(statistic, shape), {2});
    return reshape(expand(means, shape), shape_of(statistic));
  };
  return normalize_channels(x, epsilon, scale, bias, pooled);
}

extern constexpr Family kNormalizingOperators = kNormalizingTable;

}  // namespace ferrule::onnx
