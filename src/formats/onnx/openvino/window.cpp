#include "formats/onnx/operators/window.hpp"
#include "formats/onnx/openvino/operands.hpp"
#include "formats/onnx/operators/transposed_convolution.hpp"
#include "ops/fold.hpp"
#include "ops/pool_indices.hpp"
#include "ops/pooling.hpp"

namespace ferrule::onnx::openvino {
namespace {

using ops::Window;
using ops::WindowAxis;

Window read_window(NodeContext& node, const Shape& sizes) {
  using enum Window::Padding;
  const size_t rank = sizes.size();
  require(rank > 0, "the window has no axes");
  // None is no padding at all.
  const auto padding =
      node.choice<std::optional<Window::Padding>>("auto_pad", {{"explicit", given},
                                                               {"notset", given},
                                                               {"valid", std::nullopt},
                                                               {"same_upper", same_upper},
                                                               {"same_lower", same_lower}});
  const auto pads = [&](std::string_view name) {
    return padding == given ? list_of(node, name, rank, 0) : Integers(rank);
  };
  const Integers strides = list_of(node, "strides", rank, 1),
                 dilations = list_of(node, "dilations", rank, 1), before = pads("pads_begin"),
                 after = pads("pads_end");
  Window window{.padding = padding.value_or(given)};
  for (size_t i = 0; i < rank; ++i) {
    window.axes.emplace_back(WindowAxis{sizes[i], strides[i], dilations[i], before[i], after[i]})
        .check();
  }
  return window;
}

/// As ONNX has them. In the IR, groups have an axis of their own.
struct Filters {
  Value values;
  int64_t groups = 1;

  Filters(Value given, Value x) : values(given) {
    require(x.rank() > 2 && (given.rank() == x.rank() || given.rank() == x.rank() + 1),
            "the filters {} do not suit the input {}", given.shape(), x.shape());
    if (given.rank() == x.rank()) return;
    groups = given.shape()[0].value();
    values = merge_axes(given, 0, 2);
  }
  Shape sizes() const { return to_shape({values.shape().begin() + 2, values.shape().end()}); }
};

Values lower_convolution(NodeContext& node) {
  const Filters filters(node.input(1), node.input(0));
  const ops::Conv op{read_window(node, filters.sizes()), filters.groups};
  return {convolve(op, node.input(0), filters.values, {})};
}

Values lower_transposed_convolution(NodeContext& node) {
  const Value x = node.input(0);
  const Filters filters(node.input(1), x);
  Window window = read_window(node, filters.sizes());
  const size_t rank = window.axes.size();
  const Integers extra = list_of(node, "output_padding", rank, 0);
  const Integers wanted = node.optional_input(2) ? constant_list(node, 2) : Integers();
  require(wanted.empty() || wanted.size() == rank, "the output cannot have the lengths {}", wanted);
  for (size_t i = 0; i < rank; ++i) {
    const auto is_length = [](int64_t n) { return n >= 0 && n <= INT32_MAX; };
    require(is_length(extra[i]), "output_padding cannot be {}", extra);
    WindowAxis& axis = window.axes[i];
    axis.pad_end -= extra[i];
    if (wanted.empty()) continue;
    require(is_length(wanted[i]) && is_length(x.shape()[2 + i].value()),
            "{} cannot give an output with the lengths {}", x.shape(), wanted);
    const int64_t excess = (x.shape()[2 + i].value() - 1) * axis.stride + axis.extent() - wanted[i];
    const int64_t shared = std::max<int64_t>(excess + extra[i], 0);
    if (window.padding == Window::Padding::same_lower) axis.pad_begin = shared / 2;
    if (window.padding == Window::Padding::same_upper) axis.pad_begin = shared - shared / 2;
    axis.pad_end = excess - axis.pad_begin;
  }
  return {convolve_transposed(window.axes, filters.groups, x, filters.values, {})};
}

Values lower_deformable_convolution(NodeContext& node) {
  require(node.flag("bilinear_interpolation_pad"),
          "only bilinear_interpolation_pad=true is supported");
  const Value x = node.input(0);
  const Window window = read_window(node, Filters(node.input(2), x).sizes());
  const bool is_given = window.padding == Window::Padding::given;
  const auto axes = is_given ? window.axes : window.resolve(to_shape(x.shape()));
  Integers pads;
  for (const auto side : {&WindowAxis::pad_begin, &WindowAxis::pad_end}) {
    for (const WindowAxis& axis : axes) pads.push_back(axis.*side);
  }
  return {Delegate("DeformConv")
              .with<Integers>(node, {"strides", "dilations"})
              .with<int64_t>(node, {"group"})
              .set("offset_group", node.integer("deformable_group", 1))
              .set("pads", pads)({x, node.input(2), node.input(1), {}, node.optional_input(3)})};
}

Values lower_col2im(NodeContext& node) {
  const Value x = node.input(0);
  const bool has_batch = x.rank() == 3;
  const Value images = node.graph().add(ops::Fold{read_window(node, constant_list(node, 2))},
                                        {has_batch ? x : unsqueeze(x, {0}), list_input(node, 1)});
  return {has_batch ? images : squeeze(images, {0})};
}

Window read_pool(NodeContext& node, bool counts_pads = false) {
  enum class Rounding : uint8_t { floor, ceil, ceil_torch };
  const auto rounding = node.choice<Rounding>(
      "rounding_type",
      {{"floor", Rounding::floor}, {"ceil", Rounding::ceil}, {"ceil_torch", Rounding::ceil_torch}});
  Window window = read_window(node, node.get<Integers>("kernel"));
  window.ceil_mode = rounding != Rounding::floor;
  // Unlike in ONNX, an average counts what a last window overhangs, and with `ceil` that window may
  // start past the input. Both come of more padding.
  const auto may_start_outside = [&](const WindowAxis& axis) {
    return rounding == Rounding::ceil && axis.pad_end + axis.stride > axis.extent();
  };
  if (window.ceil_mode && (counts_pads || std::ranges::any_of(window.axes, may_start_outside))) {
    for (WindowAxis& axis : window.axes) {
      axis.pad_end += axis.stride - 1;
      if (rounding == Rounding::ceil_torch)
        axis.pad_end = std::min(axis.pad_end, axis.extent() - 1);
    }
    window.ceil_mode = false;
  }
  return window;
}

Values lower_max_pool(NodeContext& node) {
  const Value given = node.input(0),
              x = as_reals(given, fits_f32(given.type()) ? element::f32 : element::f64);
  const Window window = read_pool(node);
  Values results{
      cast(node.graph().add(ops::Pool{ops::Pool::Kind::max, window}, {x}), given.type())};
  if (node.wants_output(1)) {
    const Value indices = node.graph().add(ops::PoolIndices{window}, {x});
    const Value span = size_of(x, node.axis(x, 0), x.rank());
    results.push_back(cast(apply(BinaryKind::remainder, indices, span),
                           type_attribute(node, "index_element_type", element::i64)));
  }
  return results;
}

Values lower_average_pool(NodeContext& node) {
  using enum ops::Pool::Kind;
  const bool excludes_pads = node.flag("exclude-pad", node.flag("exclude_pad"));
  const ops::Pool op{excludes_pads ? average : average_with_padding,
                     read_pool(node, !excludes_pads)};
  return {node.graph().add(op, {node.input(0)})};
}

// Along each axis in turn, it gathers the bins, whose last elements fill up the shorter ones.
template <ReduceKind Kind>
Values adaptive_pool(NodeContext& node) {
  Value x = node.input(0);
  require(x.rank() > 2, "expected a batch of channels to pool, found {}", x.shape());
  const Value counts = list_input(node, 1);
  if (counts.constant() && constant_list(node, 1) == Integers(x.rank() - 2, 1)) {
    return {reduce(Kind, x, axes_between(2, x.rank()))};
  }
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    const Value length = length_of(x, axis), count = pick(counts, {axis - 2});
    const auto over_count_upwards = [&](Value total) { return (total + count - 1) / count; };
    const Value bins = unsqueeze(count_to(count), {1});
    const Value first = bins * length / count, end = over_count_upwards((bins + 1) * length);
    const Value places = first + count_to(over_count_upwards(length) + 1);
    Value taps = take(x, axis, min(places, end - 1));
    if (Kind == ReduceKind::mean) {
      const Value shares = cast(less(places, end), x.type()) / cast(end - first, x.type());
      taps = taps * unsqueeze(shares, axes_between(2, x.rank() - axis + 1));
    }
    x = squeeze(reduce(Kind == ReduceKind::mean ? ReduceKind::sum : Kind, taps, {axis + 1}),
                {axis + 1});
  }
  return {x};
}

constexpr Lowering kWindowLayerTable[] = {
    {"AdaptiveAvgPool", adaptive_pool<ReduceKind::mean>},
    {"AdaptiveMaxPool", adaptive_pool<ReduceKind::max>},
    {"AvgPool", lower_average_pool},
    {"Col2Im", lower_col2im},
    {"Convolution", lower_convolution},
    {"ConvolutionBackpropData", lower_transposed_convolution},
    {"DeformableConvolution", lower_deformable_convolution},
    {"GroupConvolution", lower_convolution},
    {"GroupConvolutionBackpropData", lower_transposed_convolution},
    {"MaxPool", lower_max_pool},
};

}  // namespace

extern constexpr Family kWindowLayers = kWindowLayerTable;

}  // namespace ferrule::onnx::openvino
