// Layers that make, change or tell shapes, and that cut arrays up.
#include "formats/onnx/openvino/operands.hpp"
#include "ops/generation.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx::openvino {
namespace {

Values lower_shape_of(NodeContext& node) {
  return {cast(shape_of(node.input(0)), type_attribute(node, "output_type", element::i64))};
}

Values lower_reshape(NodeContext& node) {
  const Value x = node.input(0);
  // A scalar 1 asks for a scalar.
  if (node.input(1).rank() == 0 && scalar_of(node.input(1)) == 1) return {as_scalar(x)};
  const ops::Reshape op{.zero_copies = node.flag("special_zero")};
  return {node.graph().add(op, {x, list_input(node, 1)})};
}

// An axis of another length than 1 stays.
Values lower_squeeze(NodeContext& node) {
  const Value x = node.input(0);
  if (x.rank() == 0) return {x};
  Axes axes = node.optional_input(1) ? axes_input(node, 1, x.rank()) : Axes();
  const bool needs_lengths = axes.empty() || node.flag("allow_axis_skip");
  if (axes.empty()) axes = all_axes(x.rank());
  erase_if(axes, [&](int64_t axis) {
    return needs_lengths ? x.shape()[axis].value() != 1 : !may_equal(x.shape()[axis], 1);
  });
  return {squeeze(x, axes)};
}

Values lower_unsqueeze(NodeContext& node) {
  return {Delegate("Unsqueeze")({node.input(0), list_input(node, 1)})};
}

Values lower_transpose(NodeContext& node) {
  const Value x = node.input(0);
  const Axes order = axes_input(node, 1, x.rank());
  return {order.empty() ? lower_as("Transpose", node) : transpose(x, order)};
}

Values lower_broadcast(NodeContext& node) {
  Value x = node.input(0);
  const Value shape = list_input(node, 1);
  node.optional_input(2);  // which only the explicit mode reads
  if (node.choice<bool>(
          "mode",
          {{"numpy", false}, {"bidirectional", false}, {"explicit", true}, {"none", true}})) {
    const Integers kept = constant_list(node, 2);
    Axes added = all_axes(list_size(shape));
    erase_if(added, [&](int64_t axis) { return std::ranges::count(kept, axis) > 0; });
    x = unsqueeze(x, added);
  }
  return {expand(x, shape)};
}

// The shorter of the shape and the repeats starts with ones.
Values lower_tile(NodeContext& node) {
  const Value x = node.input(0), repeats = list_input(node, 1);
  const int64_t count = list_size(repeats), rank = std::max(x.rank(), count);
  return {
      Delegate("Tile")({unsqueeze(x, all_axes(rank - x.rank())),
                        concat({integers(node.graph(), Integers(rank - count, 1)), repeats}, 0)})};
}

Values split(NodeContext& node, Value lengths) {
  const Value x = node.input(0);
  return Delegate("Split")
      .set("axis", axis_input(node, 1, x.rank()))
      .lower({x, lengths}, node.output_count());
}

Values lower_split(NodeContext& node) { return split(node, {}); }

// A length of -1 takes what is left.
Values lower_variadic_split(NodeContext& node) {
  const Value x = node.input(0), lengths = list_input(node, 2);
  const Value whole = length_of(x, axis_input(node, 1, x.rank()));
  const Value rest = whole - reduce(ReduceKind::sum, lengths, {0}) - 1;
  return split(node, select(less(lengths, scalar_like(lengths, 0)), rest, lengths));
}

// The starts, the ends and the steps are from input `first` on, and then perhaps the axes.
Value slice_by_inputs(Value x, NodeContext& node, size_t first) {
  const Value axes = node.optional_input(first + 3) ? list_input(node, first + 3) : Value();
  return Delegate("Slice")(
      {x, list_input(node, first), list_input(node, first + 1), axes, list_input(node, first + 2)});
}

Values lower_slice(NodeContext& node) { return {slice_by_inputs(node.input(0), node, 1)}; }

// Slicing the elements' own numbers tells where the updates go.
Values lower_slice_scatter(NodeContext& node) {
  const Value x = node.input(0);
  const Value numbers = reshape(count_to(size_of(x, 0, x.rank())), shape_of(x));
  const Value places = flattened(slice_by_inputs(numbers, node, 2));
  const Value updated =
      Delegate("ScatterElements")({flattened(x), places, flattened(node.input(1))});
  return {reshape(updated, shape_of(x))};
}

// NumPy's indexing. Each entry is a slice, an index, a new axis or an ellipsis, as the masks say.
Values lower_strided_slice(NodeContext& node) {
  Graph& graph = node.graph();
  Value x = node.input(0);
  const Value starts = list_input(node, 1), ends = list_input(node, 2);
  const int64_t count = list_size(starts);
  const Integers steps = node.optional_input(3) ? constant_list(node, 3) : Integers(count, 1);
  require(std::ssize(steps) == count, "expected {} strides, found {}", count, steps);
  const auto mask = [&](std::string_view name) {
    Integers bits = node.list<Integers>(name);
    bits.resize(count);
    return bits;
  };
  const Integers open_starts = mask("begin_mask"), open_ends = mask("end_mask"),
                 is_new = mask("new_axis_mask"), is_index = mask("shrink_axis_mask"),
                 is_ellipsis = mask("ellipsis_mask");
  const int64_t elided = x.rank() + std::ranges::count(is_new, 1) - (count - 1);

  Axes dropped;
  for (int64_t i = 0, axis = 0; i < count; axis += is_ellipsis[i] != 0 ? elided : 1, ++i) {
    if (is_ellipsis[i] != 0) continue;
    require(axis >= 0 && axis < x.rank() + (is_new[i] != 0 ? 1 : 0),
            "{} entries are too many for {}", count, node.input(0).shape());
    Value start = pick(starts, {i}), end = pick(ends, {i});
    if (is_new[i] != 0) {
      x = unsqueeze(x, {axis});
    } else if (is_index[i] != 0) {
      start = open_starts[i] != 0 ? integers(graph, {0})
                                  : counted_from_front(start, length_of(x, axis));
      x = slice(x, axis, start, start + 1);
      dropped.push_back(axis);
    } else {
      const bool is_forward = steps[i] > 0;
      if (open_starts[i] != 0) start = integers(graph, {is_forward ? 0 : -1});
      if (open_ends[i] != 0) end = integers(graph, {is_forward ? INT64_MAX : INT64_MIN});
      x = graph.add(ops::Slice{{axis}}, {x, start, end, integers(graph, {steps[i]})});
    }
  }
  return {dropped.empty() ? x : squeeze(x, dropped)};
}

Values lower_range(NodeContext& node) {
  const element::Type type = type_attribute(node, "output_type", node.input(0).type());
  const auto bound = [&](size_t index) {
    return cast(as_scalar(node.input(index)), is_half(type) ? element::f32 : type);
  };
  return {cast(node.graph().add(ops::Range{}, {bound(0), bound(1), bound(2)}), type)};
}

Values lower_eye(NodeContext& node) {
  const Value diagonal = list_input(node, 2);
  const Value plane = expand(diagonal, concat({list_input(node, 0), list_input(node, 1)}, 0));
  const Value eye =
      cast(equal(diagonals_of(plane), diagonal), type_attribute(node, "output_type", element::f32));
  if (!node.optional_input(3)) return {eye};
  return {expand(eye, concat({list_input(node, 3), shape_of(eye)}, 0))};
}

// The numbers are not OpenVINO's, whatever the seeds.
Values lower_random_uniform(NodeContext& node) {
  const element::Type type = type_attribute(node, "output_type", element::f32);
  const element::Type real = fits_f32(type) ? element::f32 : element::f64;
  const Value low = cast(as_scalar(node.input(1)), real),
              high = cast(as_scalar(node.input(2)), real);
  Delegate uniform("RandomUniformLike");
  if (const int64_t seed = node.integer("global_seed", 0) ^ node.integer("op_seed", 0) << 16) {
    uniform.set("seed", seed);
  }
  const Value drawn = uniform({expand(low, list_input(node, 0))}) * (high - low) + low;
  return {cast(element::is_real(type) ? drawn : apply(UnaryKind::floor, drawn), type)};
}

// A request puts the variable in this node's place. What is lowered here is its initial value.
Values lower_read_value(NodeContext& node) {
  if (const Value initial = node.optional_input(0)) return {initial};
  const Value zero =
      cast(integers(node.graph(), {0}), type_named(node.get<std::string>("variable_type")));
  const Shape shape = PartialShape(node.get<std::string>("variable_shape")).get_min_shape();
  return {expand(as_scalar(zero), integers(node.graph(), shape))};
}

constexpr Lowering kShapingLayerTable[] = {
    {"Broadcast", lower_broadcast, Halves::kept},
    {"Eye", lower_eye, Halves::kept},
    {"RandomUniform", lower_random_uniform, Halves::kept},
    {"Range", lower_range, Halves::kept},
    {"ReadValue", lower_read_value, Halves::kept},
    {"Reshape", lower_reshape, Halves::kept},
    {"ShapeOf", lower_shape_of, Halves::kept},
    {"Slice", lower_slice, Halves::kept},
    {"SliceScatter", lower_slice_scatter, Halves::kept},
    {"Split", lower_split, Halves::kept},
    {"Squeeze", lower_squeeze, Halves::kept},
    {"StridedSlice", lower_strided_slice, Halves::kept},
    {"Tile", lower_tile, Halves::kept},
    {"Transpose", lower_transpose, Halves::kept},
    {"Unsqueeze", lower_unsqueeze, Halves::kept},
    {"VariadicSplit", lower_variadic_split, Halves::kept},
};

}  // namespace

extern constexpr Family kShapingLayers = kShapingLayerTable;

}  // namespace ferrule::onnx::openvino
