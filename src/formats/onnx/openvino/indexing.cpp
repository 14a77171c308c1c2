#include "ops/indexing.hpp"

#include "formats/onnx/openvino/operands.hpp"
#include "ops/scanning.hpp"

namespace ferrule::onnx::openvino {
namespace {

Value as_rows_of_one(Value indices) { return unsqueeze(indices, {indices.rank()}); }

Values lower_gather(NodeContext& node) {
  const Value data = node.input(0), indices = index_input(node, 1);
  const int64_t axis = axis_input(node, 2, data.rank());
  int64_t batch = node.integer("batch_dims", 0);
  if (batch == 0) return {Delegate("Gather").set("axis", axis)({data, indices})};

  if (batch < 0) batch += indices.rank();
  require(batch >= 0 && batch <= std::min(axis, indices.rank()), "batch_dims cannot be {}", batch);
  const Value taken = node.graph().add(
      ops::GatherND{batch}, {rotate_axes(data, batch, axis, axis + 1), as_rows_of_one(indices)});
  return {rotate_axes(taken, batch, indices.rank(), indices.rank() + axis - batch)};
}

// Before opset 8 the batch axes became one.
Values lower_gather_nd(NodeContext& node) {
  const ops::GatherND op{node.integer("batch_dims", 0)};
  const Value taken = node.graph().add(op, {node.input(0), index_input(node, 1)});
  return {node.opset() < 8 && op.batch_rank > 1 ? merge_axes(taken, 0, op.batch_rank) : taken};
}

// PyTorch's models edit their shapes so, and a scatter would lose what is known of those.
Value edit_lengths(NodeContext& node) {
  const Value data = node.input(0);
  if (data.rank() != 1 || !data.info().contents || !node.input(1).constant()) return {};
  if (node.input(1).constant().get_size() > kMaxRank) return {};
  Integers places = constant_list(node, 1);
  for (int64_t& place : places) place = ops::position_of(place, data.shape()[0].value());
  return replace_at(data, places, reshape(node.input(2), Shape{-1}));
}

Values lower_scatter_update(NodeContext& node) {
  const Value data = node.input(0), indices = index_input(node, 1);
  const int64_t axis = axis_input(node, 3, data.rank());
  if (const Value edited = edit_lengths(node)) return {edited};
  const Value updates = rotate_axes(node.input(2), 0, axis, axis + indices.rank());
  const Value updated = node.graph().add(
      ops::ScatterND{}, {rotate_axes(data, 0, axis, axis + 1), as_rows_of_one(indices), updates});
  return {rotate_axes(updated, 0, 1, axis + 1)};
}

std::string reduction_in_onnx(NodeContext& node) {
  return node.choice<std::string>("reduction", {{"none", "none"},
                                                {"sum", "add"},
                                                {"sub", "sub"},
                                                {"prod", "mul"},
                                                {"min", "min"},
                                                {"max", "max"},
                                                {"mean", "mean"}});
}

Values lower_scatter_nd(NodeContext& node) {
  const std::string reduction = reduction_in_onnx(node);
  const bool subtracts = reduction == "sub";
  const Value updates = subtracts ? apply(UnaryKind::negate, node.input(2)) : node.input(2);
  return {Delegate("ScatterND")
              .set("reduction",
                   subtracts ? "add" : reduction)({node.input(0), index_input(node, 1), updates})};
}

Values lower_scatter_elements(NodeContext& node) {
  const Value data = node.input(0), indices = index_input(node, 1), updates = node.input(2);
  const int64_t axis = axis_input(node, 3, data.rank());
  const auto scatter = [&](const std::string& reduction, Value base, Value terms) {
    return Delegate("ScatterElements")
        .set("axis", axis)
        .set("reduction", reduction)({base, indices, terms});
  };
  const std::string reduction = reduction_in_onnx(node);
  if (const Value edited = reduction == "none" ? edit_lengths(node) : Value()) return {edited};
  if (reduction == "none" || node.flag("use_init_val", true))
    return {scatter(reduction, data, updates)};

  // What is updated starts from a number that changes nothing.
  const auto from = [&](Value neutral) { return scatter("none", data, neutral); };
  if (reduction == "min" || reduction == "max") return {scatter(reduction, from(updates), updates)};
  if (reduction == "mul") return {scatter("mul", from(filled_like(updates, 1)), updates)};
  const Value sums = scatter("add", from(filled_like(updates, 0)), updates);
  if (reduction == "add") return {sums};
  const Value counts = scatter("add", filled_like(data, 0), filled_like(updates, 1));
  return {sums / max(counts, scalar_like(counts, 1))};
}

Values lower_one_hot(NodeContext& node) {
  const bool wraps =
      node.choice<bool>("negative_indices_mode", {{"ignore_negative", false}, {"normalize", true}});
  const Value values =
      concat({reshape(node.input(3), Shape{1}), reshape(node.input(2), Shape{1})}, 0);
  return {Delegate("OneHot", wraps ? 11 : 9)
              .with<int64_t>(node, {"axis"})({node.input(0), node.input(1), values})};
}

Values lower_non_zero(NodeContext& node) {
  return {cast(lower_as("NonZero", node), type_attribute(node, "output_type", element::i64))};
}

// The table's rows at the indices of input 1, times the weights in another input, if it is there.
Value weighted_rows(NodeContext& node, size_t weights_index) {
  const Value rows = take(node.input(0), 0, index_input(node, 1));
  const Value weights = node.optional_input(weights_index);
  return weights ? rows * unsqueeze(weights, axes_between(weights.rank(), rows.rank())) : rows;
}

bool averages_bags(NodeContext& node) {
  return node.choice<bool>("reduction", {{"sum", false}, {"mean", true}});
}

Values lower_packed_bags(NodeContext& node) {
  const ReduceKind kind = averages_bags(node) ? ReduceKind::mean : ReduceKind::sum;
  return {squeeze(reduce(kind, weighted_rows(node, 2), {1}), {1})};
}

// `bags` has each row's bag. Input `next` may be the row that an empty bag gets, and then come the
// weights.
Value fill_bags(NodeContext& node, Value bags, Value count, size_t next) {
  const auto totals = [&](Value terms) {
    const Value shape = concat({count, lengths_of(terms, 1, terms.rank())}, 0);
    return node.graph().add(ops::ScatterND{BinaryKind::add},
                            {expand(scalar_like(terms, 0), shape), as_rows_of_one(bags), terms});
  };
  const Value sums = totals(weighted_rows(node, next + 1)), one = scalar_like(sums, 1);
  const Value sizes = along(0, sums.rank(), totals(expand(one, shape_of(bags))));
  const Value filled = averages_bags(node) ? sums / max(sizes, one) : sums;
  if (!node.optional_input(next) || constant_number(node, next) < 0) return filled;
  return select(less(sizes, one), take(node.input(0), 0, list_input(node, next)), filled);
}

Values lower_offset_bags(NodeContext& node) {
  const Value offsets = list_input(node, 2), count = length_of(node.input(1), 0);
  // A row's bag is the number of those that have started, less one. The first row of the sums is
  // for the rows before any.
  const Value marks = node.graph().add(
      ops::ScatterElements{0, BinaryKind::add},
      {expand(scalar_like(offsets, 0), count + 1), offsets, filled_like(offsets, 1)});
  const Value started = node.graph().add(ops::RunningTotal{ops::RunningTotal::Kind::sum, 0},
                                         {slice(marks, 0, integers(node.graph(), {0}), count)});
  return {slice(fill_bags(node, started, length_of(offsets, 0) + 1, 3), 0, 1, INT64_MAX)};
}

Values lower_segment_bags(NodeContext& node) {
  return {fill_bags(node, list_input(node, 2), list_input(node, 3), 4)};
}

// The likeliest class of each step, without blanks and repeats, and then -1. `is_step` is [batch,
// steps]. The second result has the lengths.
Values decode_greedily(Value logits, Value is_step, Value blank, bool merges) {
  Graph& graph = logits.graph();
  const Value classes =
      squeeze(graph.add(ops::ArgExtreme{ops::ArgExtreme::Kind::max, 2}, {logits}), {2});
  const Value none = filled_like(classes, -1);
  Value is_kept = min(is_step, logical_not(equal(classes, blank)));
  if (merges) {
    const Value previous = slice(concat({slice(none, 1, 0, 1), classes}, 1), 1, 0, -1);
    is_kept = min(is_kept, logical_not(equal(classes, previous)));
  }
  const Value ones = cast(is_kept, element::i64);
  const Value places =
      graph.add(ops::RunningTotal{ops::RunningTotal::Kind::sum, 1, /*is_exclusive=*/true}, {ones});
  // What is dropped has the place of the next that is kept, which is the greater.
  return {graph.add(ops::ScatterElements{1, BinaryKind::max},
                    {none, places, select(is_kept, classes, none)}),
          squeeze(reduce(ReduceKind::sum, ones, {1}), {1})};
}

Values lower_ctc_decoder(NodeContext& node) {
  const Value logits = transpose(node.input(0), {1, 0, 2});
  const Value is_step = cast(transpose(node.input(1), {1, 0}), element::boolean);
  const Values decoded = decode_greedily(logits, is_step, length_of(logits, 2) - 1,
                                         node.flag("ctc_merge_repeated", true));
  return {unsqueeze(cast(decoded[0], logits.type()), {2, 3})};
}

Values lower_ctc_decoder_with_lengths(NodeContext& node) {
  const Value logits = node.input(0);
  const Value is_step = less(count_to(length_of(logits, 1)), as_rows_of_one(list_input(node, 1)));
  const Value blank = node.optional_input(2) ? list_input(node, 2) : length_of(logits, 2) - 1;
  const Values decoded = decode_greedily(logits, is_step, blank, node.flag("merge_repeated", true));
  return {cast(decoded[0], type_attribute(node, "classes_index_type", element::i32)),
          cast(decoded[1], type_attribute(node, "sequence_length_type", element::i32))};
}

constexpr Lowering kIndexingLayerTable[] = {
    {"CTCGreedyDecoder", lower_ctc_decoder},
    {"CTCGreedyDecoderSeqLen", lower_ctc_decoder_with_lengths},
    {"EmbeddingBagOffsets", lower_offset_bags},
    {"EmbeddingBagOffsetsSum", lower_offset_bags},
    {"EmbeddingBagPacked", lower_packed_bags},
    {"EmbeddingBagPackedSum", lower_packed_bags},
    {"EmbeddingSegmentsSum", lower_segment_bags},
    {"Gather", lower_gather, Halves::kept},
    {"GatherND", lower_gather_nd, Halves::kept},
    {"NonZero", lower_non_zero, Halves::kept},
    {"OneHot", lower_one_hot, Halves::kept},
    {"ScatterElementsUpdate", lower_scatter_elements},
    {"ScatterNDUpdate", lower_scatter_nd},
    {"ScatterUpdate", lower_scatter_update},
};

}  // namespace

extern constexpr Family kIndexingLayers = kIndexingLayerTable;

}  // namespace ferrule::onnx::openvino
