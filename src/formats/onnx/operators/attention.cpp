#include "formats/onnx/element_types.hpp"
#include "formats/onnx/operators/families.hpp"
#include "formats/onnx/operators/heads.hpp"
#include "formats/onnx/operators/idioms.hpp"

namespace ferrule::onnx {
namespace {

Value heads_of(NodeContext& node, size_t index, std::string_view count_name) {
  const Value x = node.input(index);
  require(x.rank() == node.input(0).rank(), "the queries {} and input {}, {}, differ in rank",
          node.input(0).shape(), index, x.shape());
  if (x.rank() != 4) return split_heads(x, node.count(count_name));
  const std::optional<int64_t> count = node.find<int64_t>(count_name);
  require(!count || may_equal(x.shape()[1], *count), "{} is {}, but the heads are {}", count_name,
          count.value_or(0), x.shape());
  return x;
}

// A mask may stop short of the last keys, which it then hides.
void apply_mask(Attending& attending, Value mask) {
  const bool is_boolean = mask.type() == element::boolean;
  if (!is_boolean) mask = cast(mask, attending.queries.type());
  const int64_t last = mask.rank() - 1;
  if (last >= 0 && mask.shape()[last] != attending.keys.shape()[2]) {
    const Value missing = length_of(attending.keys, 2) - length_of(mask, last);
    const Value hidden = scalar_like(mask, is_boolean ? 0 : -ops::kInfinity);
    mask = concat({mask, expand(hidden, concat({lengths_of(mask, 0, last), missing}, 0))}, last);
  }
  is_boolean ? attending.show_only(mask) : attending.add_bias(mask);
}

int64_t window_size(NodeContext& node, std::string_view name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name, -1) : -1;
  require(size >= -1, "{} cannot be {}", name, size);
  return size;
}

Values lower_attention(NodeContext& node) {
  const Value queries = heads_of(node, 0, "q_num_heads");
  const Value past_keys = node.optional_input(4), past_values = node.optional_input(5);
  const Value lengths = node.opset() >= 24 ? node.optional_input(6) : Value();
  require(bool(past_keys) == bool(past_values), "past keys and past values must come together");
  require(!past_keys || !lengths, "nonpad_kv_seqlen cannot come with past keys");
  const Value keys = after_past(past_keys, heads_of(node, 1, "kv_num_heads"));
  const Value values = after_past(past_values, heads_of(node, 2, "kv_num_heads"));

  const bool is_precise = element_type(node.integer("softmax_precision", 1)) == element::f64;
  const element::Type type = is_precise ? element::f64 : widened(queries).type();
  Attending attending{cast(queries, type), cast(keys, type), cast(values, type),
                      node.find<float>("scale"), node.real("softcap", 0)};
  if (const Value mask = node.optional_input(3)) apply_mask(attending, mask);
  if (lengths) attending.show_only(less(attending.key_positions(), per_sequence(lengths)));

  const Value count = length_of(queries, 2);
  const Value first = past_keys ? length_of(past_keys, 2)
                      : lengths ? lengths - count
                                : integers(node.graph(), {0});
  const int64_t after = window_size(node, "right_window_size");
  attending.show_window(positions_from(first, count), window_size(node, "left_window_size"),
                        node.flag("is_causal") ? 0 : after);

  const Value y = cast(attending.output(), queries.type());
  Values results{node.input(0).rank() == 3 ? join_heads(y) : y, keys, values};
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode cannot be {}", stage);
  if (node.wants_output(3)) {
    results.push_back(cast(attending.scores(static_cast<Attending::Stage>(stage)), queries.type()));
  }
  return results;
}

constexpr Lowering kAttentionTable[] = {
    {"Attention", lower_attention, Halves::kept},
};

}  // namespace

extern constexpr Family kAttentionOperators = kAttentionTable;

}  // namespace ferrule::onnx
