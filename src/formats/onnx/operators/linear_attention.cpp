// The layers of language models that carry a state of fixed size from call to call.
#include "ops/linear_attention.hpp"

#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/heads.hpp"
#include "formats/onnx/operators/idioms.hpp"
#include "ops/expected_tensor.hpp"

namespace ferrule::onnx {
namespace {

Values lower_linear_attention(NodeContext& node) {
  Graph& graph = node.graph();
  node.ignore({"chunk_size"});
  const auto [decays, corrects] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}},
                                                         {"linear", {false, false}}});
  const Value past = node.optional_input(3);
  require(bool(node.optional_input(4)) == decays && bool(node.optional_input(5)) == corrects,
          "the gated rules, and only they, take a decay; the delta rules, and only they, a beta");
  const int64_t query_heads = node.count("q_num_heads");
  const int64_t key_heads = node.count("kv_num_heads");
  const int64_t declared = node.integer("v_num_heads", 0);
  require(declared == 0 ? query_heads % key_heads == 0
                        : declared > 0 && declared % key_heads == 0 && query_heads == key_heads,
          "{} heads of queries, {} of keys and {} of values do not go together", query_heads,
          key_heads, declared);
  const int64_t heads = declared == 0 ? key_heads : declared;

  const auto real = [&](size_t index) { return cast(node.input(index), element::f32); };
  const auto unpacked = [&](size_t index, int64_t count) {
    return unpack_heads(real(index), integers(graph, {count}));
  };
  const Value queries = unpacked(0, query_heads), values = unpacked(2, heads);
  const Value depth = length_of(queries, 3), per_head = lengths_of(values, 0, 3);
  const Value state_shape =
      concat({length_of(values, 0), length_of(values, 2), depth, length_of(values, 3)}, 0);
  const Value ones = expand(scalar_like(values, 1), per_head);
  const Values results =
      graph.add_node(ops::LinearAttention{corrects, node.wants_output(2)},
                     {queries, unpacked(1, key_heads), values,
                      past ? real(3) : expand(scalar_like(values, 0), state_shape),
                      decays ? exp(unpacked(4, heads)) : unsqueeze(ones, {3}),
                      corrects ? expand(real(5), per_head) : ones});

  const float scale = node.real("scale", 0);
  const Value y = scale == 0 ? results[0] / sqrt(cast(depth, element::f32)) : results[0] * scale;
  const element::Type type = node.input(0).type();
  Values outputs{cast(merge_axes(y, 2, 4), type)};
  for (const Value state : std::span(results).subspan(1)) {
    outputs.push_back(cast(state, past ? past.type() : type));
  }
  return outputs;
}

Values lower_causal_conv(NodeContext& node) {
  Graph& graph = node.graph();
  const Value x = node.input(0), filters = node.input(1);
  require(x.rank() == 3 && filters.rank() == 3 && may_equal(filters.shape()[1], 1),
          "the filters {} do not suit the input {}", filters.shape(), x.shape());
  // One position of padding, which is cut off again, keeps an empty input from being too short.
  const ops::WindowAxis axis{
      .size = filters.shape()[2].value(), .dilation = node.integer("dilation", 1), .pad_end = 1};
  axis.check();
  const Value history = integers(graph, {axis.extent() - 1}), length = length_of(x, 2);
  const Value state_shape = concat({lengths_of(x, 0, 2), history}, 0);
  Value past = node.optional_input(3);
  if (!past) past = expand(scalar_like(x, 0), state_shape);
  ops::require_tensor(past.info(), x.type(), {x.shape()[0], x.shape()[1], axis.extent() - 1},
                      "the past state");

  const Value whole = concat({reshape(past, state_shape), x}, 2);
  Value y =
      convolve({{{axis}}, filters.shape()[0].value()}, whole, filters, node.optional_input(2));
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = apply(UnaryKind::silu, y);
  }
  return {slice(y, 2, integers(graph, {0}), length), slice(whole, 2, length, length + history)};
}

constexpr Lowering kLinearAttentionTable[] = {
    {"CausalConvWithState", lower_causal_conv, Halves::widened_throughout},
    {"LinearAttention", lower_linear_attention, Halves::kept},
};

}  // namespace

extern constexpr Family kLinearAttentionOperators = kLinearAttentionTable;

}  // namespace ferrule::onnx
