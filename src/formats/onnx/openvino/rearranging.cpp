// Layers that move the elements of an array about.
#include "formats/onnx/openvino/operands.hpp"

namespace ferrule::onnx::openvino {
namespace {

// Unlike a reflection, it repeats the edge.
Value pad_symmetrically(Value x, const Integers& before, const Integers& after) {
  require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "the pads {} and {} do not suit {}", before, after, x.shape());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Value length = length_of(x, axis), start = integers(x.graph(), {before[axis]});
    const Value places = count_to(length + start + integers(x.graph(), {after[axis]})) - start;
    const Value last = length - 1, mirrored = max(places, scalar_like(places, -1) - places);
    x = take(x, axis, min(mirrored, last + length - mirrored));
  }
  return x;
}

Value pad(Value x, Value before, Value after, const char* mode = "constant", Value filler = {}) {
  return Delegate("Pad").set("mode", mode)({x, concat({before, after}, 0), filler});
}

Values lower_pad(NodeContext& node) {
  const Value x = node.input(0), filler = node.optional_input(3);
  const auto* mode = node.choice<const char*>(
      "pad_mode",
      {{"constant", "constant"}, {"edge", "edge"}, {"reflect", "reflect"}, {"symmetric", nullptr}});
  if (mode == nullptr)
    return {pad_symmetrically(x, constant_list(node, 1), constant_list(node, 2))};
  return {pad(x, list_input(node, 1), list_input(node, 2), mode, filler)};
}

Values lower_roll(NodeContext& node) {
  Value x = node.input(0);
  const Value shifts = list_input(node, 1), shape = shape_of(x);
  const Integers axes = constant_list(node, 2);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = resolve_axis(axes[i], x.rank());
    const Value length = length_of(x, axis), zero = integers(node.graph(), {0});
    const Value shift = pick(shifts, {shifts.shape()[0] == 1 ? 0 : i});
    const Value cut = apply(BinaryKind::modulo, zero - shift, max(length, zero + 1));
    x = reshape(concat({slice(x, axis, cut, length), slice(x, axis, zero, cut)}, axis), shape);
  }
  return {x};
}

Values lower_reverse(NodeContext& node) {
  Value x = node.input(0);
  const bool is_mask = node.choice<bool>("mode", {{"index", false}, {"mask", true}});
  const Integers given = constant_list(node, 1);
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    if (!is_mask || given[i] != 0) x = reversed(x, resolve_axis(is_mask ? i : given[i], x.rank()));
  }
  return {x};
}

Values lower_reverse_sequence(NodeContext& node) {
  const Value x = node.input(0);
  Axes order = resolve_axes({node.integer("seq_axis", 1), node.integer("batch_axis", 0)}, x.rank());
  Axes back(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
    back[axis] = std::ranges::find(order, axis) - order.begin();
  }
  return {transpose(Delegate("ReverseSequence")({transpose(x, order), list_input(node, 1)}), back)};
}

Values lower_shuffle_channels(NodeContext& node) {
  const Value x = node.input(0), groups = integers(node.graph(), {node.integer("group", 1)});
  const int64_t axis = node.axis(x, 1);
  const Values lengths{lengths_of(x, 0, axis), groups, length_of(x, axis) / groups,
                       lengths_of(x, axis + 1, x.rank())};
  return {
      reshape(rotate_axes(reshape(x, concat(lengths, 0)), axis, axis + 1, axis + 2), shape_of(x))};
}

Values move_blocks(const char* op_type, NodeContext& node) {
  const auto* mode =
      node.choice<const char*>("mode", {{"blocks_first", "DCR"}, {"depth_first", "CRD"}});
  return {Delegate(op_type)
              .set("mode", mode)
              .set("blocksize", node.integer("block_size", 1))({node.input(0)})};
}

// In both of these, the places within a block come before the batch.
Values lower_space_to_batch(NodeContext& node) {
  const Value x = pad(node.input(0), list_input(node, 2), list_input(node, 3));
  const int64_t rank = x.rank();
  const Value block = list_input(node, 1), counts = shape_of(x) / block;
  Integers interleaving;
  Axes order(2 * rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    interleaving.insert(interleaving.end(), {axis, rank + axis});
    order[axis] = 2 * axis + 1;
    order[rank + axis] = 2 * axis;
  }
  const Value split = reshape(x, pick(concat({counts, block}, 0), interleaving));
  return {merge_axes(transpose(split, order), 0, rank + 1)};
}

Values lower_batch_to_space(NodeContext& node) {
  const Value x = node.input(0), block = list_input(node, 1);
  const int64_t rank = x.rank();
  const Value batch = length_of(x, 0) / reduce(ReduceKind::product, block, {0});
  const Value counts = concat({batch, lengths_of(x, 1, rank)}, 0);
  Axes order;
  for (int64_t axis = 0; axis < rank; ++axis) order.insert(order.end(), {rank + axis, axis});
  const Value whole =
      reshape(transpose(reshape(x, concat({block, counts}, 0)), order), counts * block);
  return {Delegate("Slice")({whole, list_input(node, 2), shape_of(whole) - list_input(node, 3)})};
}

constexpr Lowering kRearrangingLayerTable[] = {
    {"BatchToSpace", lower_batch_to_space, Halves::kept},
    {"DepthToSpace", [](NodeContext& node) { return move_blocks("DepthToSpace", node); },
     Halves::kept},
    {"Pad", lower_pad, Halves::kept},
    {"Reverse", lower_reverse, Halves::kept},
    {"ReverseSequence", lower_reverse_sequence, Halves::kept},
    {"Roll", lower_roll, Halves::kept},
    {"ShuffleChannels", lower_shuffle_channels, Halves::kept},
    {"SpaceToBatch", lower_space_to_batch, Halves::kept},
    {"SpaceToDepth", [](NodeContext& node) { return move_blocks("SpaceToDepth", node); },
     Halves::kept},
};

}  // namespace

extern constexpr Family kRearrangingLayers = kRearrangingLayerTable;

}  // namespace ferrule::onnx::openvino
