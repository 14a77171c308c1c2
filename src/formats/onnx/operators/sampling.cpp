#include "ops/sampling.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/window.hpp"
#include "ops/indexing.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {
namespace {

using ops::GridSample;
using enum GridSample::Filter;
using enum GridSample::Padding;
using enum GridSample::Coordinates;

// The coordinates of each place in an array with these lengths, as [places, rank] of this type.
Value coordinates_within(Value lengths, element::Type type) {
  const int64_t rank = lengths.shape()[0].value();
  Values columns;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value line = cast(count_to(slice(lengths, 0, axis, axis + 1)), type);
    columns.push_back(
        unsqueeze(expand(unsqueeze(line, axes_between(1, rank - axis)), lengths), {rank}));
  }
  return merge_axes(concat(columns, rank), 0, rank);
}

// From the first axis first to the last axis first, which is the order of a grid's coordinates.
Value reversed(Value coordinates) {
  Graph& graph = coordinates.graph();
  const Value back = integers(graph, {-1}), front = integers(graph, {INT64_MIN});
  return graph.add(ops::Slice{{coordinates.rank() - 1}}, {coordinates, back, front, back});
}

Values lower_grid_sample(NodeContext& node) {
  const GridSample op{
      node.choice<GridSample::Filter>("mode", {{"linear", linear},
                                               {"bilinear", linear},
                                               {"nearest", nearest},
                                               {"cubic", cubic},
                                               {"bicubic", cubic}}),
      node.choice<GridSample::Padding>(
          "padding_mode", {{"zeros", zeros}, {"border", border}, {"reflection", reflection}}),
      node.flag("align_corners") ? centres : edges};
  const Value x = node.input(0), grid = node.input(1);
  require(grid.rank() == x.rank(), "the grid {} does not suit the input {}", grid.shape(),
          x.shape());
  const bool fits_f32 = x.type() == element::f32 || element::size_of(x.type()) <= 2;
  const element::Type type = fits_f32 && grid.type() == element::f32 ? element::f32 : element::f64;
  return {cast(node.graph().add(op, {cast(x, type), cast(grid, type)}), x.type())};
}

Values lower_affine_grid(NodeContext& node) {
  const Value theta = node.input(0), size = node.input(1);
  require(size.rank() == 1, "the size must be a vector, but its shape is {}", size.shape());
  const int64_t rank = size.shape()[0].value() - 2;
  require(rank > 0 && theta.rank() == 3 && may_equal(theta.shape()[1], rank) &&
              may_equal(theta.shape()[2], rank + 1),
          "the matrices {} do not suit {} spatial axes", theta.shape(), rank);
  const Value lengths = slice(size, 0, 2, 2 + rank), last = cast(lengths, theta.type()) - 1;
  const Value span = node.flag("align_corners") ? max(last, scalar_like(last, 1)) : last + 1;
  const Value places = reversed((coordinates_within(lengths, theta.type()) * 2 - last) / span);
  const Value rows = transpose(theta, {0, 2, 1});
  const Value grid = matmul(places, slice(rows, 1, 0, rank)) + slice(rows, 1, rank, rank + 1);
  return {
      reshape(grid, concat({slice(size, 0, 0, 1), lengths, integers(node.graph(), {rank})}, 0))};
}

// A window over an image, with each of its numbers as a vector over the spatial axes.
struct Patches {
  Value sizes;
  Value strides;
  Value dilations;
  Value pads_begin;
  Value padded;
  Value positions;

  Patches(NodeContext& node, Value lengths, Value window_sizes) : sizes(window_sizes) {
    const ops::Window window = window_of(node, Shape(sizes.shape()[0].value(), 1));
    require(window.padding == ops::Window::Padding::given, "the pads must be given");
    const auto each = [&](int64_t ops::WindowAxis::* member) {
      Integers numbers;
      for (const ops::WindowAxis& axis : window.axes) numbers.push_back(axis.*member);
      return integers(node.graph(), numbers);
    };
    strides = each(&ops::WindowAxis::stride);
    dilations = each(&ops::WindowAxis::dilation);
    pads_begin = each(&ops::WindowAxis::pad_begin);
    padded = lengths + pads_begin + each(&ops::WindowAxis::pad_end);
    positions = (padded - (sizes - 1) * dilations - 1 + strides) / strides;
  }

  /// Where each tap lies in the padded image, as [positions, taps, rank].
  Value places(element::Type type) const {
    return unsqueeze(coordinates_within(positions, type) * cast(strides, type), {1}) +
           coordinates_within(sizes, type) * cast(dilations, type);
  }
};

Value product_of(Value lengths) { return reduce(ReduceKind::product, lengths, {0}); }

// Samples the patches, as images of [positions, taps], which an ordinary convolution then weighs.
Values lower_deform_conv(NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0), filters = node.input(1), offsets = node.input(2);
  const Value bias = node.optional_input(3), mask = node.optional_input(4);
  const int64_t rank = x.rank() - 2, sets = node.integer("offset_group", 1);
  const ops::Conv plain{window_of_filters(node, filters), node.integer("group", 1)};
  const Dims shape = convolve(plain, x, filters, bias).shape();  // which checks all but the offsets
  const Shape sizes = to_shape({filters.shape().begin() + 2, filters.shape().end()});
  const int64_t taps = element_count(sizes);
  require(sets > 0 && sets <= INT32_MAX &&
              may_equal(floor_div(x.shape()[1], sets) * sets, x.shape()[1]),
          "the input {} does not divide into {} offset groups", x.shape(), sets);

  const Patches patches(node, lengths_of(x, 2, x.rank()), integers(graph, sizes));
  const Value batch = length_of(x, 0), images = batch * static_cast<double>(sets);
  const Value count = product_of(patches.positions);
  // From [batch, (set, tap, part), positions...] to [(batch, set), positions, taps, parts].
  const auto by_position = [&](Value fields, int64_t parts) {
    Dims expected = shape;
    expected[1] = sets * taps * parts;
    require(std::ranges::equal(fields.shape(), expected, may_equal),
            "expected offsets or a mask of the shape {}, found {}", expected, fields.shape());
    const Value split = reshape(fields, concat({images, integers(graph, {taps, parts}), count}, 0));
    return transpose(split, {0, 3, 1, 2});
  };
  const Value points =
      by_position(offsets, rank) + (patches.places(x.type()) - cast(patches.pads_begin, x.type()));
  const Value channels = length_of(x, 1) / scalar_like(batch, static_cast<double>(sets));
  const Value split = reshape(x, concat({images, channels, lengths_of(x, 2, x.rank())}, 0));
  Value samples = graph.add(GridSample{linear, zeros, pixels}, {split, reversed(points)});
  if (mask) samples = samples * transpose(by_position(mask, 1), {0, 3, 1, 2});
  samples = reshape(samples, concat({lengths_of(x, 0, 2), lengths_of(samples, 2, 4)}, 0));

  const ops::Conv weigh{{.axes = {{}, {.size = taps}}}, plain.groups};
  const Value y = convolve(weigh, samples, unsqueeze(merge_axes(filters, 2, x.rank()), {2}), bias);
  return {reshape(y, concat({lengths_of(y, 0, 2), patches.positions}, 0))};
}

// Adds each tap into a padded image whose batch and channels are innermost, and then crops that.
Values lower_col2im(NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0), lengths = node.input(1), sizes = node.input(2);
  require(x.rank() == 3, "expected an input of rank 3, found {}", x.shape());
  require(lengths.rank() == 1 && std::ranges::equal(lengths.shape(), sizes.shape(), may_equal),
          "the image's and the block's shapes must be vectors of one length, not {} and {}",
          lengths.shape(), sizes.shape());
  const Patches patches(node, lengths, sizes);
  const int64_t rank = sizes.shape()[0].value();
  const Value taps = product_of(sizes),
              block = concat({length_of(x, 0), length_of(x, 1) / taps}, 0);
  const Value columns = reshape(x, concat({block, taps, product_of(patches.positions)}, 0));
  const Value blank = expand(scalar_like(x, 0), concat({patches.padded, block}, 0));
  const Value sums =
      graph.add(ops::ScatterND{BinaryKind::add},
                {blank, patches.places(element::i64), transpose(columns, {3, 2, 0, 1})});
  const Value image = graph.add(
      ops::Slice{all_axes(rank)},
      {sums, patches.pads_begin, patches.pads_begin + lengths, integers(graph, Integers(rank, 1))});
  Axes order = all_axes(rank);
  order.insert(order.begin(), {rank, rank + 1});
  return {transpose(image, order)};
}

constexpr Lowering kTable[] = {
    {"AffineGrid", lower_affine_grid},
    {"Col2Im", lower_col2im},
    {"DeformConv", lower_deform_conv},
    {"GridSample", lower_grid_sample},
    {"com.microsoft.GridSample", lower_grid_sample},
};

}  // namespace

extern constexpr Family kSamplingOperators = kTable;

}  // namespace ferrule::onnx
