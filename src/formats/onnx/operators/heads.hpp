#pragma once

#include "formats/onnx/operators/node_context.hpp"

// What the attention operators of all domains share. Heads are [batch, heads, sequence, depth].
namespace ferrule::onnx {

/// From [batch, sequence, heads * depth] to [batch, sequence, heads, depth].
Value unpack_heads(Value x, Value count);
/// The same, and on to heads.
Value split_heads(Value x, int64_t count);
/// Exchanges the axes of the heads and of the sequence.
Value swap_heads(Value x);
/// From heads back to [batch, sequence, heads * depth].
Value join_heads(Value heads);
/// `past` may be an empty handle.
Value after_past(Value past, Value heads);

/// `first` + 0, 1, ..., `count` - 1, as a row for each element of the vector `first`.
Value positions_from(Value first, Value count);
/// Turns pairs of leading features by the angles in `cos` and `sin`, [batch or 1, sequence, pairs].
/// A pair is two neighbours if `interleaved`, and otherwise one feature from each half.
Value rotate(Value heads, Value cos, Value sin, bool interleaved);
/// The rows of a matrix at these integers.
Value look_up(Value table, Value indices);

/// The formula of attention. The keys and values may have fewer heads than the queries.
struct Attending {
  enum class Stage : uint8_t { scaled, capped, masked, weights };

  Value queries;
  Value keys;
  Value values;
  /// By default, one over the root of the depth.
  std::optional<float> scale;
  /// Scores approach this smoothly, unless it is zero.
  float softcap = 0;
  /// Optional; for each head, the score of one more key, whose value is zero.
  Value sinks;
  /// Optional; these broadcast to [batch, heads, queries, keys].
  Value bias;
  Value visible;

  void add_bias(Value term);
  void show_only(Value condition);
  /// Each query sees so many keys before and after its position; a negative count means all.
  /// `positions` is [batch or 1, queries].
  void show_window(Value positions, int64_t before, int64_t after);
  /// 0, 1, ..., for each key.
  Value key_positions() const;

  /// As [batch, heads, queries, keys].
  Value scores(Stage stage) const;
  /// As heads. A query that sees no key gives zeros.
  Value output() const;
};

/// A vector with an element for each sequence, shaped to broadcast over the scores.
Value per_sequence(Value vector);

}  // namespace ferrule::onnx
