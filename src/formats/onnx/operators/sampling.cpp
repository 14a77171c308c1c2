#include "ops/sampling.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/window.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {
namespace {

using ops::GridSample;

// The coordinates of each place in an array with these lengths, as [places, rank] of this type.
Value coordinates_within(Value lengths, element::Type type) {
  const int64_t rank = lengths.shape()[0].value();
  Values columns;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value line = cast(count_to(slice(lengths, 0, axis, axis + 1)), type);
    columns.push_back(unsqueeze(expand(along(axis, rank, line), lengths), {rank}));
  }
  return merge_axes(concat(columns, rank), 0, rank);
}

Values lower_grid_sample(NodeContext& node) {
  using enum GridSample::Filter;
  using enum GridSample::Padding;
  using enum GridSample::Coordinates;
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
  const element::Type type =
      fits_f32(x.type()) && grid.type() == element::f32 ? element::f32 : element::f64;
  return {cast(node.graph().add(op, {cast(x, type), cast(grid, type)}), x.type())};
}

Values lower_affine_grid(NodeContext& node) {
  const Value theta = node.input(0), size = node.input(1);
  require(size.rank() == 1, "the size must be a vector, but its shape is {}", size.shape());
  const int64_t rank = size.shape()[0].value() - 2;
  require(rank > 1 && theta.rank() == 3 && may_equal(theta.shape()[1], rank) &&
              may_equal(theta.shape()[2], rank + 1),
          "the matrices {} do not suit {} spatial axes", theta.shape(), rank);
  const bool aligns_corners = node.flag("align_corners");
  // From -1 to 1 along these axes of the images. A grid has the last axis's coordinate first.
  const auto places_along = [&](int64_t first, int64_t end) {
    const Value lengths = slice(size, 0, 2 + first, 2 + end),
                last = cast(lengths, theta.type()) - 1;
    const Value span = aligns_corners ? max(last, scalar_like(last, 1)) : last + 1;
    return reversed((coordinates_within(lengths, theta.type()) * 2 - last) / span, 1);
  };
  // Each row of the grid is one long vector: the middle row's, plus a multiple of each other
  // axis's.
  const Value axes = transpose(theta, {0, 2, 1}), lengths = slice(size, 0, 2, 2 + rank);
  const Value row =
      places_along(rank - 1, rank) * slice(axes, 1, 0, 1) + slice(axes, 1, rank, rank + 1);
  const Value steps = expand(unsqueeze(slice(axes, 1, 1, rank), {2}), lengths_of(row, 1, 3));
  const Value grid = matmul(places_along(0, rank - 1), merge_axes(steps, 2, 4)) +
                     unsqueeze(merge_axes(row, 1, 3), {1});
  return {
      reshape(grid, concat({slice(size, 0, 0, 1), lengths, integers(node.graph(), {rank})}, 0))};
}

// Where each tap of a window lies in the image, as [positions, taps, rank].
Value places_of_taps(const ops::Window& window, Value positions, element::Type type) {
  const auto each = [&](int64_t ops::WindowAxis::* member) {
    Integers numbers;
    for (const ops::WindowAxis& axis : window.axes) numbers.push_back(axis.*member);
    return integers(positions.graph(), numbers);
  };
  const Value starts =
      coordinates_within(positions, type) * cast(each(&ops::WindowAxis::stride), type);
  const Value taps = coordinates_within(each(&ops::WindowAxis::size), type) *
                     cast(each(&ops::WindowAxis::dilation), type);
  return unsqueeze(starts, {1}) + (taps - cast(each(&ops::WindowAxis::pad_begin), type));
}

// Samples the patches, as images of [positions, taps], which an ordinary convolution then weighs.
Values lower_deform_conv(NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0), filters = node.input(1), offsets = node.input(2);
  const Value bias = node.optional_input(3), mask = node.optional_input(4);
  const int64_t rank = x.rank() - 2, sets = node.integer("offset_group", 1);
  const ops::Conv plain{window_of_filters(node, filters), node.integer("group", 1)};
  require(plain.window.padding == ops::Window::Padding::given, "the pads must be given");
  const Dims shape = convolve(plain, x, filters, bias).shape();  // which checks all but the offsets
  const int64_t taps = product({filters.shape().begin() + 2, filters.shape().end()}).value();
  require(sets > 0 && sets <= INT32_MAX && may_be_multiple(x.shape()[1], sets),
          "the input {} does not divide into {} offset groups", x.shape(), sets);

  const Value batch = length_of(x, 0), images = batch * static_cast<double>(sets);
  const Value positions = lengths_of(offsets, 2, x.rank()), count = size_of(offsets, 2, x.rank());
  // From [batch, (set, tap, part), positions...] to [(batch, set), positions, taps, parts].
  const auto by_position = [&](Value fields, int64_t parts) {
    Dims expected = shape;
    expected[1] = sets * taps * parts;
    require(std::ranges::equal(fields.shape(), expected, may_equal),
            "expected offsets or a mask of the shape {}, found {}", expected, fields.shape());
    const Value split = reshape(fields, concat({images, integers(graph, {taps, parts}), count}, 0));
    return transpose(split, {0, 3, 1, 2});
  };
  const Value shifts = by_position(offsets, rank);
  const Value points = shifts + places_of_taps(plain.window, positions, x.type());
  const Value channels = length_of(x, 1) / scalar_like(batch, static_cast<double>(sets));
  const Value split = reshape(x, concat({images, channels, lengths_of(x, 2, x.rank())}, 0));
  const GridSample sample{GridSample::Filter::linear, GridSample::Padding::zeros,
                          GridSample::Coordinates::pixels};
  Value samples = graph.add(sample, {split, reversed(points, 3)});
  if (mask) samples = samples * transpose(by_position(mask, 1), {0, 3, 1, 2});
  samples = reshape(samples, concat({lengths_of(x, 0, 2), lengths_of(samples, 2, 4)}, 0));

  const ops::Conv weigh{{.axes = {{}, {.size = taps}}}, plain.groups};
  const Value y = convolve(weigh, samples, unsqueeze(merge_axes(filters, 2, x.rank()), {2}), bias);
  return {reshape(y, concat({lengths_of(y, 0, 2), positions}, 0))};
}

constexpr Lowering kSamplingTable[] = {
    {"AffineGrid", lower_affine_grid},
    {"DeformConv", lower_deform_conv},
    {"GridSample", lower_grid_sample},
    {"com.microsoft.GridSample", lower_grid_sample},
};

}  // namespace

extern constexpr Family kSamplingOperators = kSamplingTable;

}  // namespace ferrule::onnx
