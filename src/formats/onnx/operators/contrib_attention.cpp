// ONNX Runtime's own attention operators.
#include "formats/onnx/operators/contrib_attention.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/heads.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/cache_update.hpp"
#include "ops/normalization.hpp"

namespace ferrule::onnx {
namespace {

using Stage = Attending::Stage;

std::optional<float> scale_of(NodeContext& node) {
  const float scale = node.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

// Cuts the last axis into queries, keys and values, in these proportions.
std::array<Value, 3> split_in_three(Value x, const Integers& shares) {
  const int64_t last = x.rank() - 1, total = shares[0] + shares[1] + shares[2];
  require(last >= 0 && may_be_multiple(x.shape()[last], total),
          "cannot cut {} into queries, keys and values as {}", x.shape(), shares);
  const Value unit = length_of(x, last) / integers(x.graph(), {total});
  const auto cut = [&](int64_t count) { return unit * integers(x.graph(), {count}); };
  const Value keys = cut(shares[0]), values = cut(shares[0] + shares[1]);
  return {slice(x, last, cut(0), keys), slice(x, last, keys, values),
          slice(x, last, values, length_of(x, last))};
}

// A vector has the ends of the sequences, and then perhaps their starts.
Value keys_within(const Attending& attending, Value bounds) {
  Graph& graph = bounds.graph();
  const Value batch = length_of(attending.queries, 0), two = integers(graph, {2});
  const Dim &size = bounds.shape()[0], &count = attending.queries.shape()[0];
  require(may_equal(size, count) || may_equal(size, count * 2),
          "expected one or two mask indices for each of {} sequences, found {}", count, size);
  const Value given = length_of(bounds, 0) / max(batch, integers(graph, {1}));
  const Value zeros = expand(scalar_like(bounds, 0), concat({two - given, batch}, 0));
  const Value table = concat({reshape(bounds, concat({given, batch}, 0)), zeros}, 0);
  const auto row = [&](int64_t i) { return per_sequence(squeeze(slice(table, 0, i, i + 1), {0})); };
  return min(less(attending.key_positions(), row(0)),
             less_equal(row(1), attending.key_positions()));
}

// `first` is the position of the first query.
Value unpadded_keys(const Attending& attending, Value mask, Value first) {
  require(mask.rank() >= 1 && mask.rank() <= 4, "a mask cannot be {}", mask.shape());
  if (mask.rank() == 1) return keys_within(attending, mask);
  if (mask.rank() == 4) {
    // It is for the longest sequence that the model takes.
    const Value rows = slice(mask, 2, first, first + length_of(attending.queries, 2));
    mask = slice(rows, 3, integers(mask.graph(), {0}), length_of(attending.keys, 2));
  }
  return less(scalar_like(mask, 0), unsqueeze(mask, axes_between(1, 5 - mask.rank())));
}

// What Attention and MultiHeadAttention have in common. Padding only lowers a score, so a sequence
// of nothing else attends to all of it.
void add_masks(NodeContext& node, Attending& attending, Value mask, Value bias, Value past) {
  const Value first = past ? length_of(past, past.rank() - 2) : integers(node.graph(), {0});
  const Value penalty = scalar_like(attending.queries, node.real("mask_filter_value", -10000));
  if (mask) {
    attending.add_bias(
        select(unpadded_keys(attending, mask, first), scalar_like(penalty, 0), penalty));
  }
  if (bias) attending.add_bias(bias);
  if (node.flag("unidirectional")) {
    attending.show_window(positions_from(first, length_of(attending.queries, 2)), -1, 0);
  }
}

Value item_of(Value x, int64_t axis, int64_t index, int64_t count) {
  require(may_equal(x.shape()[axis], count), "axis {} of {} must have length {}", axis, x.shape(),
          count);
  return squeeze(slice(x, axis, index, index + 1), {axis});
}

Values lower_projected_attention(NodeContext& node) {
  const Value product = matmul(node.input(0), node.input(1)), bias = node.optional_input(2);
  return finish_attention(node, {bias ? product + bias : product, node.optional_input(3),
                                 node.optional_input(4), node.optional_input(5)});
}

// The queries, keys and values of MultiHeadAttention, from any of its packings, with their bias.
std::array<Value, 3> read_heads(NodeContext& node) {
  const Value query = node.input(0), key = node.optional_input(1);
  std::array<Value, 3> parts;
  if (query.rank() == 5) {
    require(!key && !node.optional_input(2), "a packed query must come without a key or a value");
    for (int i = 0; i < 3; ++i) parts[i] = merge_axes(item_of(query, 3, i, 3), 2, 4);
  } else if (node.input(1).rank() == 5) {
    require(!node.optional_input(2), "a packed key must come without a value");
    parts = {query, merge_axes(item_of(key, 3, 0, 2), 2, 4),
             merge_axes(item_of(key, 3, 1, 2), 2, 4)};
  } else {
    parts = {query, key, node.input(2)};
  }

  const Value bias = node.optional_input(3);
  const int64_t heads = node.count("num_heads");
  Value start = integers(node.graph(), {0});
  for (Value& part : parts) {
    // Keys and values that are in heads come from a cache, and have had their bias.
    if (part.rank() == 4 && part != query) continue;
    if (bias && part.rank() == 3) {
      const Value width = length_of(part, 2), end = start + width;
      part = part + reshape(slice(bias, 0, std::exchange(start, end), end), width);
    }
    part = split_heads(part, heads);
  }
  return parts;
}

Values lower_multi_head_attention(NodeContext& node) {
  const auto [queries, keys, values] = read_heads(node);
  const Value past_keys = node.optional_input(6);
  Attending attending{queries, after_past(past_keys, keys),
                      after_past(node.optional_input(7), values), scale_of(node)};
  add_masks(node, attending, node.optional_input(4), node.optional_input(5), past_keys);
  return {join_heads(attending.output()), attending.keys, attending.values,
          node.wants_output(3) ? attending.scores(Stage::masked) : Value()};
}

/// The inputs of GroupQueryAttention.
enum GroupedInput : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kLongestLength,
  kCos,
  kSin,
  kPositionIds,
  kBias,
  kSinks,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryCounts,
};

void refuse_special_caches(NodeContext& node) {
  node.require_default("sliding_window_cache", 0);
  node.choice<bool>("k_quant_type", {{"NONE", false}});
  node.choice<bool>("v_quant_type", {{"NONE", false}});
  node.ignore({"kv_cache_bit_width"});
  require(!node.optional_input(kKeyScale) && !node.optional_input(kValueScale),
          "a quantised cache is not supported");
}

// The new queries, keys and values, normalised and rotated.
std::array<Value, 3> read_grouped_heads(NodeContext& node, Value positions) {
  const int64_t heads = node.count("num_heads"), shared = node.count("kv_num_heads");
  const bool is_packed = !node.optional_input(kKey) && !node.optional_input(kValue);
  const std::array parts =
      is_packed ? split_in_three(node.input(kQuery), {heads, shared, shared})
                : std::array{node.input(kQuery), node.input(kKey), node.input(kValue)};
  const bool rotates = node.flag("do_rotary"), interleaved = node.flag("rotary_interleaved");
  const float usual_epsilon = node.real("qk_norm_epsilon", 1e-6F);
  const auto prepare = [&](Value x, GroupedInput norm, std::string_view epsilon) {
    const ops::LayerNorm op{node.real(epsilon, usual_epsilon), /*subtracts_mean=*/false};
    if (const Value scale = node.optional_input(norm)) x = node.graph().add(op, {x, scale});
    if (!rotates) return x;
    return rotate(x, look_up(node.input(kCos), positions), look_up(node.input(kSin), positions),
                  interleaved);
  };
  return {prepare(split_heads(parts[0], heads), kQueryNorm, "q_norm_epsilon"),
          prepare(split_heads(parts[1], shared), kKeyNorm, "k_norm_epsilon"),
          split_heads(parts[2], shared)};
}

// A cache with room to spare keeps its length, and one without grows.
Value extend_cache(Value past, Value heads, Value starts, Value longest) {
  if (!past) past = slice(heads, 2, 0, 0);
  require(past.rank() == 4, "expected a cache with four axes, found {}", past.shape());
  const ops::CacheUpdate op{ops::CacheUpdate::Mode::append, 2};
  return heads.graph().add(op, {past, heads, starts, max(length_of(past, 2), longest)});
}

Values lower_group_query_attention(NodeContext& node) {
  refuse_special_caches(node);
  const auto as_vector = [&](GroupedInput index, Value length) {
    return reshape(cast(node.input(index), element::i64), length);
  };
  const Value query = node.input(kQuery), zero = integers(node.graph(), {0}), one = zero + 1;
  require(query.rank() == 3, "expected [batch, sequence, features], found {}", query.shape());
  const Value batch = length_of(query, 0), count = length_of(query, 1);
  const Value longest = as_vector(kLongestLength, one),
              lengths = as_vector(kLastPositions, batch) + 1;
  // Only a first prompt may be shorter than `count`, unless the counts are given.
  const Value starts = node.optional_input(kQueryCounts) ? lengths - as_vector(kQueryCounts, batch)
                                                         : max(lengths - count, zero);
  const Value positions = positions_from(starts, count), ids = node.optional_input(kPositionIds);

  const auto [queries, new_keys, new_values] = read_grouped_heads(node, ids ? ids : positions);
  const Value keys = extend_cache(node.optional_input(kPastKey), new_keys, starts, longest);
  const Value values = extend_cache(node.optional_input(kPastValue), new_values, starts, longest);
  Attending attending{
      queries,        slice(keys, 2, zero, longest), slice(values, 2, zero, longest),
      scale_of(node), node.real("softcap", 0),       node.optional_input(kSinks)};
  if (node.flag("smooth_softmax") && !attending.sinks) attending.sinks = scalar_like(queries, 0);
  if (const Value bias = node.optional_input(kBias)) attending.add_bias(bias);
  attending.show_only(less(attending.key_positions(), per_sequence(lengths)));
  // The window counts the query's own position.
  const int64_t window = node.integer("local_window_size", -1);
  require(window == -1 || window > 0, "local_window_size cannot be {}", window);
  attending.show_window(positions, window - 1, node.flag("causal", true) ? 0 : -1);

  Values results{join_heads(attending.output()), keys, values};
  const int64_t wanted = node.integer("qk_output", 0);
  if (wanted == 2) results.push_back(attending.scores(Stage::weights));
  require(wanted == 0 || wanted == 2, "qk_output {} is not supported", wanted);
  return results;
}

constexpr Lowering kContribAttentionTable[] = {
    {"com.microsoft.Attention", lower_projected_attention, Halves::widened_throughout},
    {"com.microsoft.GroupQueryAttention", lower_group_query_attention, Halves::widened_throughout},
    {"com.microsoft.MultiHeadAttention", lower_multi_head_attention, Halves::widened_throughout},
};

}  // namespace

Values finish_attention(NodeContext& node, const PackedAttention& inputs) {
  node.require_default("do_rotary", 0);
  node.ignore({"rotary_embedding_dim"});
  node.require_default("past_present_share_buffer", 0);
  const int64_t heads = node.count("num_heads");
  const Integers sizes = node.find<Integers>("qkv_hidden_sizes").value_or(Integers{1, 1, 1});
  const auto is_plausible = [](int64_t size) { return size > 0 && size <= INT32_MAX; };
  require(sizes.size() == 3 && std::ranges::all_of(sizes, is_plausible),
          "qkv_hidden_sizes cannot be {}", sizes);
  const std::array parts = split_in_three(inputs.projection, sizes);

  const Value past = inputs.past;
  require(!past || past.rank() == 5, "the past must have five axes");
  const auto with_past = [&](int64_t index) {
    return after_past(past ? item_of(past, 0, index, 2) : Value(),
                      split_heads(parts[1 + index], heads));
  };
  Attending attending{split_heads(parts[0], heads), with_past(0), with_past(1), scale_of(node)};
  add_masks(node, attending, inputs.mask_index, inputs.attention_bias, past);
  Values results{join_heads(attending.output())};
  if (node.wants_output(1)) {
    results.push_back(
        concat({unsqueeze(attending.keys, {0}), unsqueeze(attending.values, {0})}, 0));
  }
  return results;
}

extern constexpr Family kContribAttentionOperators = kContribAttentionTable;

}  // namespace ferrule::onnx
