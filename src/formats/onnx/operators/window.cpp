#include <algorithm>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/transposed_convolution.hpp"
#include "ops/pooling.hpp"

namespace ferrule::onnx {
namespace {

using ops::Window;

// An attribute with a fixed number of elements, which are all `otherwise` by default.
Integers list_of(NodeContext& node, std::string_view name, size_t size, int64_t otherwise) {
  Integers list = node.find<Integers>(name).value_or(Integers());
  if (list.empty()) list.assign(size, otherwise);
  require(list.size() == size, "expected {} {}, found {}", size, name, list);
  return list;
}

Window window_of(NodeContext& node, const Shape& sizes) {
  using enum Window::Padding;
  const size_t rank = sizes.size();
  require(rank > 0, "the window has no axes");
  const Integers strides = list_of(node, "strides", rank, 1);
  const Integers dilations = list_of(node, "dilations", rank, 1);
  Integers pads = list_of(node, "pads", 2 * rank, 0);
  if (node.find<std::string>("auto_pad") == "VALID") pads.assign(2 * rank, 0);

  Window window;
  window.padding = node.choice<Window::Padding>("auto_pad", {{"NOTSET", given},
                                                             {"", given},
                                                             {"VALID", given},
                                                             {"SAME_UPPER", same_upper},
                                                             {"SAME_LOWER", same_lower}});
  for (size_t i = 0; i < rank; ++i) {
    window.axes.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[rank + i]});
    window.axes.back().check();
  }
  return window;
}

Window window_of_filters(NodeContext& node, Value filters) {
  require(filters.rank() > 2, "filters cannot have the shape {}", filters.shape());
  const std::optional<Shape> sizes = node.find<Integers>("kernel_shape");
  return window_of(node,
                   sizes ? *sizes : to_shape({filters.shape().begin() + 2, filters.shape().end()}));
}

Values lower_conv(NodeContext& node) {
  const ops::Conv op{window_of_filters(node, node.input(1)), node.integer("group", 1)};
  return {convolve(op, node.input(0), node.input(1), node.optional_input(2))};
}

// Sets the pads to crop `total` positions. A shortfall is made up at the end.
void crop(ops::WindowAxis& axis, int64_t total, Window::Padding padding) {
  const int64_t shared = std::max<int64_t>(total, 0);
  axis.pad_begin = padding == Window::Padding::same_upper ? shared / 2 : shared - shared / 2;
  axis.pad_end = total - axis.pad_begin;
}

Values lower_conv_transpose(NodeContext& node) {
  const Value x = node.input(0), filters = node.input(1);
  Window window = window_of_filters(node, filters);
  const size_t rank = window.axes.size();
  require(x.rank() == rank + 2, "the filters {} do not suit the input {}", filters.shape(),
          x.shape());
  const Integers extra = list_of(node, "output_padding", rank, 0);
  const Integers wanted = list_of(node, "output_shape", rank, 0);
  for (size_t i = 0; i < rank; ++i) {
    ops::WindowAxis& axis = window.axes[i];
    require(extra[i] >= 0 && extra[i] < std::max(axis.stride, axis.dilation),
            "the output_padding {} must be less than the strides or dilations", extra);
    const int64_t overhang = axis.extent() + extra[i] - axis.stride;
    if (wanted[i] > 0) {
      const Dim excess = x.shape()[2 + i] * axis.stride + overhang - wanted[i];
      require(excess.is_constant() && excess.value() > -axis.stride,
              "the output_shape {} needs an input of a fixed size that suits it, not {}", wanted,
              x.shape());
      crop(axis, excess.value(), window.padding);
    } else if (window.padding != Window::Padding::given) {
      crop(axis, overhang, window.padding);
    }
    axis.pad_end -= extra[i];
  }
  return {convolve_transposed(window.axes, node.integer("group", 1), x, filters,
                              node.optional_input(2))};
}

Value pool(NodeContext& node, ops::Pool::Kind kind, Value x) {
  Window window = window_of(node, node.get<Integers>("kernel_shape"));
  window.ceil_mode = node.flag("ceil_mode");
  return node.graph().add(ops::Pool{kind, std::move(window)}, {x});
}

Values lower_max_pool(NodeContext& node) {
  node.ignore({"storage_order"});  // it is for the indices, which are refused
  const Value x = node.input(0);
  const bool is_bytes = element::size_of(x.type()) == 1;  // which f32 holds exactly
  return {cast(pool(node, ops::Pool::Kind::max, is_bytes ? cast(x, element::f32) : x), x.type())};
}

Values lower_average_pool(NodeContext& node) {
  using enum ops::Pool::Kind;
  return {
      pool(node, node.flag("count_include_pad") ? average_with_padding : average, node.input(0))};
}

template <ReduceKind Kind>
Values global_pool(NodeContext& node) {
  const Value x = node.input(0);
  return {reduce(Kind, x, axes_between(2, x.rank()))};
}

constexpr Lowering kTable[] = {
    {"AveragePool", lower_average_pool},
    {"Conv", lower_conv},
    {"ConvTranspose", lower_conv_transpose},
    {"GlobalAveragePool", global_pool<ReduceKind::mean>},
    {"GlobalMaxPool", global_pool<ReduceKind::max>},
    {"MaxPool", lower_max_pool},
};

}  // namespace

extern constexpr Family kWindowOperators = kTable;

}  // namespace ferrule::onnx
