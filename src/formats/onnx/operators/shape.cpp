#include <algorithm>
#include <utility>

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/generation.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/assembly.hpp"
#include "ops/checks.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {
namespace {

Values lower_identity(NodeContext& node) { return {node.input(0)}; }

Values drop_at_random(NodeContext& node, Value x, Value given_ratio) {
  const Value draws = uniform_like(node, x);
  const Value ratio =
      given_ratio ? cast(as_scalar(given_ratio), draws.type()) : scalar_like(draws, 0.5);
  const Value is_kept = less_equal(ratio, draws);
  const Value scaled_up = cast(x, draws.type()) / (scalar_like(ratio, 1) - ratio);
  return {cast(select(is_kept, scaled_up, scalar_like(draws, 0)), x.type()), is_kept};
}

Values lower_dropout(NodeContext& node) {
  const Value x = node.input(0);
  node.ignore({"ratio", "seed"});
  const Value is_training = node.optional_input(2);
  if (is_training && constant_integers(as_scalar(is_training), "training_mode").front() != 0) {
    return drop_at_random(node, x, node.optional_input(1));
  }
  if (!node.wants_output(1)) return {x};
  const Value kept = cast(scalar_like(x, 1), node.opset() < 10 ? x.type() : element::boolean);
  return {x, expand(kept, shape_of(x))};
}

Values lower_shape(NodeContext& node) {
  const Value x = node.input(0);
  return {lengths_of(x, node.integer("start", 0), node.integer("end", x.rank()))};
}

Values lower_size(NodeContext& node) {
  const Value x = node.input(0);
  return {as_scalar(size_of(x, 0, x.rank()))};
}

Values lower_reshape(NodeContext& node) {
  const ops::Reshape op{.zero_copies = !node.flag("allowzero")};
  return {node.graph().add(op, {node.input(0), node.input(1)})};
}

Values lower_flatten(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 1) == x.rank() ? x.rank() : node.axis(x, 1);
  return {reshape(x, concat({size_of(x, 0, axis), size_of(x, axis, x.rank())}, 0))};
}

Values lower_squeeze(NodeContext& node) {
  const Value x = node.input(0);
  if (const Value axes = node.optional_operand(1, "axes", 13)) {
    return {squeeze(x, resolve_axes(axes, x.rank()))};
  }
  Shape shape = to_shape(x.shape());
  erase(shape, 1);
  return {reshape(x, shape)};
}

Values lower_unsqueeze(NodeContext& node) {
  const Value x = node.input(0);
  const Axes axes = constant_integers(node.operand(1, "axes", 13), "the axes");
  return {unsqueeze(x, resolve_axes(axes, x.rank() + std::ssize(axes)))};
}

Values lower_transpose(NodeContext& node) {
  const Value x = node.input(0);
  Axes reversed = all_axes(x.rank());
  std::ranges::reverse(reversed);
  return {transpose(x, node.find<Integers>("perm").value_or(reversed))};
}

Values lower_expand(NodeContext& node) { return {expand(node.input(0), node.input(1))}; }

// Each axis gets a new one before it, which is expanded and then merged with it.
Values lower_tile(NodeContext& node) {
  const Value x = node.input(0), repeats = node.input(1);
  require(ops::length_of_list(repeats.info(), "the repeats") == x.rank(),
          "the input {} needs {} repeats, not {}", x.shape(), x.rank(), repeats.shape()[0]);
  Axes added;
  for (int64_t axis = 0; axis < x.rank(); ++axis) added.push_back(2 * axis);
  const Value copies = replace_at(integers(node.graph(), Shape(2 * x.rank(), 1)), added, repeats);
  return {reshape(expand(unsqueeze(x, added), copies), shape_of(x) * repeats)};
}

Values lower_slice(NodeContext& node) {
  const Value x = node.input(0);
  const Value starts = node.operand(1, "starts", 10), ends = node.operand(2, "ends", 10);
  const Value axes = node.optional_operand(3, "axes", 10), steps = node.optional_input(4);
  const size_t count = ops::length_of_list(starts.info(), "the starts");
  const ops::Slice op{axes ? resolve_axes(axes, x.rank()) : all_axes(count)};
  return {node.graph().add(
      op, {x, starts, ends, steps ? steps : integers(node.graph(), Integers(count, 1))})};
}

Values lower_concat(NodeContext& node) {
  return {concat(node.inputs(), resolve_axis(node.get<int64_t>("axis"), node.input(0).rank()))};
}

// Equal lengths, rounded up, and a last one that takes what is left.
Value even_split(Value length, int64_t parts) {
  const Value count = integers(length.graph(), {parts});
  const Value each = (length + count - 1) / count;
  Values lengths(parts - 1, each);
  lengths.push_back(length - each * (count - 1));
  return concat(lengths, 0);
}

Values lower_split(NodeContext& node) {
  const Value x = node.input(0);
  const int64_t axis = node.axis(x, 0);
  const auto parts = static_cast<int64_t>(node.output_count());
  require(node.integer("num_outputs", parts) == parts, "num_outputs is not the {} outputs", parts);
  const Value given = node.optional_operand(1, "split", 13);
  const Value lengths = given ? given : even_split(length_of(x, axis), parts);
  require(lengths.shape() == Dims{parts}, "{} outputs need as many lengths, not {}", parts,
          lengths.shape());

  Values results;
  Value start = integers(node.graph(), {0});
  for (int64_t i = 0; i < parts; ++i) {
    const Value length = pick(lengths, {i});
    require(scalar_of(length).value_or(0) >= 0, "a part cannot have a negative length");
    const Value end = start + length;
    results.push_back(slice(x, axis, std::exchange(start, end), end));
  }
  const Dim total = start.info().contents ? start.info().contents->front() : Dim::unknown();
  require(may_equal(total, x.shape()[axis]), "the lengths add up to {}, but axis {} of {} is split",
          total, axis, x.shape());
  if (given && total != x.shape()[axis]) {
    // A slice would clamp in silence. Reshaping all that is left has each plan check the total.
    const Value length = pick(lengths, {parts - 1});
    const Value rest = slice(x, axis, start - length, length_of(x, axis));
    results.back() = reshape(rest, replace_at(shape_of(x), {axis}, length));
  }
  return results;
}

Values lower_pad(NodeContext& node) {
  using enum ops::Pad::Mode;
  const Value x = node.input(0);
  Value pads = node.operand(1, "pads", 11);
  if (const Value axes = node.optional_input(3)) {
    Axes positions = resolve_axes(axes, x.rank());
    for (const int64_t axis : Axes(positions)) positions.push_back(x.rank() + axis);
    pads = replace_at(integers(node.graph(), Integers(2 * x.rank())), positions, pads);
  }
  const Value given = node.optional_operand(2, "value", 11);
  const Value filler = given ? cast(as_scalar(given), x.type()) : blank_like(x);
  const ops::Pad op{node.choice<ops::Pad::Mode>(
      "mode", {{"constant", constant}, {"edge", edge}, {"reflect", reflect}, {"wrap", wrap}})};
  return {node.graph().add(op, {x, pads, filler})};
}

// The lengths that DepthToSpace and SpaceToDepth work with, each as a vector of one element.
struct Blocks {
  Value batch, channels, height, width, side;
  bool is_crd;  // the deep channels are (depth, row, column), and not (row, column, depth)
};

Blocks blocks_of(NodeContext& node) {
  const Value x = node.input(0);
  const auto side = node.get<int64_t>("blocksize");
  require(x.rank() == 4, "expected an input of rank 4, found {}", x.shape());
  require(side > 0, "the blocksize cannot be {}", side);
  return {length_of(x, 0),
          length_of(x, 1),
          length_of(x, 2),
          length_of(x, 3),
          integers(node.graph(), {side}),
          node.choice<bool>("mode", {{"DCR", false}, {"CRD", true}})};
}

Value rearrange(Value x, const Values& split, const Axes& order, const Values& merged) {
  return reshape(transpose(reshape(x, concat(split, 0)), order), concat(merged, 0));
}

Values lower_depth_to_space(NodeContext& node) {
  const auto [batch, channels, height, width, side, is_crd] = blocks_of(node);
  const Value depth = channels / (side * side);
  return {rearrange(node.input(0),
                    is_crd ? Values{batch, depth, side, side, height, width}
                           : Values{batch, side, side, depth, height, width},
                    is_crd ? Axes{0, 1, 4, 2, 5, 3} : Axes{0, 3, 4, 1, 5, 2},
                    {batch, depth, height * side, width * side})};
}

Values lower_space_to_depth(NodeContext& node) {
  const auto [batch, channels, height, width, side, is_crd] = blocks_of(node);
  const Value rows = height / side, columns = width / side;
  return {rearrange(node.input(0), {batch, channels, rows, side, columns, side},
                    is_crd ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4},
                    {batch, channels * side * side, rows, columns})};
}

constexpr Lowering kShapeTable[] = {
    {"Concat", lower_concat, Halves::kept},
    {"DepthToSpace", lower_depth_to_space, Halves::kept},
    {"Dropout", lower_dropout, Halves::kept},
    {"Expand", lower_expand, Halves::kept},
    {"Flatten", lower_flatten, Halves::kept},
    {"Identity", lower_identity, Halves::kept},
    {"Pad", lower_pad, Halves::kept},
    {"Reshape", lower_reshape, Halves::kept},
    {"Shape", lower_shape, Halves::kept},
    {"Size", lower_size, Halves::kept},
    {"Slice", lower_slice, Halves::kept},
    {"SpaceToDepth", lower_space_to_depth, Halves::kept},
    {"Split", lower_split, Halves::kept},
    {"Squeeze", lower_squeeze, Halves::kept},
    {"Tile", lower_tile, Halves::kept},
    {"Transpose", lower_transpose, Halves::kept},
    {"Unsqueeze", lower_unsqueeze, Halves::kept},
};

}  // namespace

extern constexpr Family kShapeOperators = kShapeTable;

}  // namespace ferrule::onnx
