#include "formats/onnx/operators/window.hpp"

#include <algorithm>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/transposed_convolution.hpp"
#include "ops/fold.hpp"
#include "ops/indexing.hpp"
#include "ops/pool_indices.hpp"
#include "ops/pooling.hpp"

namespace ferrule::onnx {
namespace {

using ops::Window;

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

}  // namespace

Integers list_of(NodeContext& node, std::string_view name, size_t size, int64_t otherwise) {
  Integers list = node.list<Integers>(name);
  if (list.empty()) list.assign(size, otherwise);
  require(list.size() == size, "expected {} {}, found {}", size, name, list);
  return list;
}

Window window_of_filters(NodeContext& node, Value filters) {
  require(filters.rank() > 2, "filters cannot have the shape {}", filters.shape());
  const std::optional<Shape> sizes = node.find<Integers>("kernel_shape");
  return window_of(node,
                   sizes ? *sizes : to_shape({filters.shape().begin() + 2, filters.shape().end()}));
}

namespace {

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
      const int64_t excess = x.shape()[2 + i].value() * axis.stride + overhang - wanted[i];
      require(excess > -axis.stride, "the output_shape {} is too large for the input {}", wanted,
              x.shape());
      crop(axis, excess, window.padding);
    } else if (window.padding != Window::Padding::given) {
      crop(axis, overhang, window.padding);
    }
    axis.pad_end -= extra[i];
  }
  return {convolve_transposed(window.axes, node.integer("group", 1), x, filters,
                              node.optional_input(2))};
}

Values lower_col2im(NodeContext& node) {
  const ops::Fold op{window_of(node, constant_integers(node.input(2), "the block's shape"))};
  const Value x = node.input(0), terms = as_reals(x, element::f64);
  return {cast(node.graph().add(op, {terms, node.input(1)}), x.type())};
}

Window window_of_pool(NodeContext& node) {
  Window window = window_of(node, node.get<Integers>("kernel_shape"));
  window.ceil_mode = node.flag("ceil_mode");
  return window;
}

Value pool(ops::Pool::Kind kind, const Window& window, Value x) {
  return x.graph().add(ops::Pool{kind, window}, {x});
}

Values lower_max_pool(NodeContext& node) {
  const element::Type type = node.input(0).type();
  const bool is_bytes = element::size_of(type) == 1;  // which f32 holds exactly
  const Value x = cast(node.input(0), is_bytes ? element::f32 : type);
  const ops::PoolIndices indices{window_of_pool(node), node.flag("storage_order")};
  Values results{cast(pool(ops::Pool::Kind::max, indices.window, x), type)};
  if (node.wants_output(1)) results.push_back(node.graph().add(indices, {x}));
  return results;
}

Values lower_max_unpool(NodeContext& node) {
  const Value x = node.input(0), indices = node.input(1);
  const Window window = window_of(node, node.get<Integers>("kernel_shape"));
  require(x.rank() == window.axes.size() + 2 &&
              std::ranges::equal(x.shape(), indices.shape(), may_equal),
          "the input {} does not suit the window or the indices {}", x.shape(), indices.shape());
  Graph& graph = node.graph();
  Value shape = node.optional_input(2);
  if (!shape) {
    Integers strides{1, 1}, margins{0, 0};
    for (const ops::WindowAxis& axis : window.axes) {
      strides.push_back(axis.stride);
      margins.push_back(axis.extent() - axis.stride - axis.pad_begin - axis.pad_end);
    }
    shape = shape_of(x) * integers(graph, strides) + integers(graph, margins);
  }
  const Value zeros = flattened(expand(scalar_like(x, 0), shape));
  return {reshape(graph.add(ops::ScatterElements{0}, {zeros, flattened(indices), flattened(x)}),
                  shape)};
}

Values lower_average_pool(NodeContext& node) {
  using enum ops::Pool::Kind;
  const auto kind = node.flag("count_include_pad") ? average_with_padding : average;
  return {pool(kind, window_of_pool(node), node.input(0))};
}

// The norm of the node's input, over whatever `sum` adds up.
Value lp_norm(NodeContext& node, auto sum) {
  const Value x = node.input(0);
  const auto p = static_cast<double>(node.integer("p", 2));
  require(p > 0, "p must be positive, not {}", p);
  if (p == 1) return sum(abs(x));
  if (p == 2) return sqrt(sum(x * x));
  const auto power = [](Value base, double exponent) {
    return apply(BinaryKind::power, base, scalar_like(base, exponent));
  };
  return power(sum(power(abs(x), p)), 1 / p);
}

// A sum is a multiple of the average, once the pads reach as far as every window does.
Values lower_lp_pool(NodeContext& node) {
  Window window = window_of_pool(node);
  double taps = 1;
  for (ops::WindowAxis& axis : window.axes) {
    if (window.ceil_mode) axis.pad_end = std::min(axis.pad_end + axis.stride, axis.extent()) - 1;
    taps *= static_cast<double>(axis.size);
  }
  window.ceil_mode = false;
  return {lp_norm(node, [&](Value terms) {
    return pool(ops::Pool::Kind::average_with_padding, window, terms) * taps;
  })};
}

Values lower_global_lp_pool(NodeContext& node) {
  return {lp_norm(node, [](Value terms) {
    return reduce(ReduceKind::sum, terms, axes_between(2, terms.rank()));
  })};
}

template <ReduceKind Kind>
Values global_pool(NodeContext& node) {
  const Value x = node.input(0);
  return {reduce(Kind, x, axes_between(2, x.rank()))};
}

constexpr Lowering kWindowTable[] = {
    {"AveragePool", lower_average_pool},
    {"Col2Im", lower_col2im},
    {"Conv", lower_conv},
    {"ConvTranspose", lower_conv_transpose},
    {"GlobalAveragePool", global_pool<ReduceKind::mean>},
    {"GlobalLpPool", lower_global_lp_pool},
    {"GlobalMaxPool", global_pool<ReduceKind::max>},
    {"LpPool", lower_lp_pool},
    {"MaxPool", lower_max_pool},
    {"MaxUnpool", lower_max_unpool, Halves::kept},
};

}  // namespace

extern constexpr Family kWindowOperators = kWindowTable;

}  // namespace ferrule::onnx
