#include "formats/onnx/operators/heads.hpp"

#include <cmath>

#include "formats/onnx/operators/idioms.hpp"
#include "ops/attention.hpp"
#include "ops/views.hpp"

namespace ferrule::onnx {
namespace {

Value with_rank_4(Value x) {
  require(x.rank() <= 4, "a mask of {} has more axes than the scores", x.shape());
  return unsqueeze(x, axes_between(0, 4 - x.rank()));
}

/// Gives the heads that share keys an axis of their own, along which the keys broadcast.
class Groups {
 public:
  explicit Groups(const Attending& attending) : queries_(attending.queries), keys_(attending.keys) {
    const Value values = attending.values;
    require(queries_.rank() == 4 && keys_.rank() == 4 && values.rank() == 4,
            "expected heads with four axes, found {}, {} and {}", queries_.shape(), keys_.shape(),
            values.shape());
    const Dim &heads = queries_.shape()[1], &shared = keys_.shape()[1];
    require(shared != 0 && may_be_multiple(heads, shared) && may_equal(values.shape()[1], shared),
            "{} heads of queries cannot share {} of keys and {} of values", heads, shared,
            values.shape()[1]);
    is_needed_ = heads != shared;
  }

  Value of_keys(Value x) const { return is_needed_ ? unsqueeze(x, {2}) : x; }
  /// For anything that has the queries' heads, or broadcasts to them.
  Value of_queries(Value x) const {
    x = with_rank_4(x);
    if (!is_needed_ || x.shape()[1] == 1) return of_keys(x);
    const Value heads = length_of(queries_, 1), shared = length_of(keys_, 1);
    if (x.shape()[1] != queries_.shape()[1]) {
      x = expand(x, concat({heads, integers(x.graph(), {1, 1})}, 0));
    }
    return reshape(x, concat({length_of(x, 0), shared, heads / shared, lengths_of(x, 2, 4)}, 0));
  }
  Value ungrouped(Value x) const {
    if (!is_needed_) return x;
    return reshape(x, concat({length_of(x, 0), length_of(queries_, 1), lengths_of(x, 3, 5)}, 0));
  }

 private:
  Value queries_;
  Value keys_;
  bool is_needed_;
};

// The queries and the factor that is left for their products.
std::pair<Value, float> scaled_queries(const Attending& attending) {
  const Value queries = attending.queries;
  if (attending.scale) return {queries, *attending.scale};
  const Dim& depth = queries.shape()[3];
  if (depth.is_constant()) return {queries, 1 / std::sqrt(static_cast<float>(depth.value()))};
  return {queries / sqrt(cast(length_of(queries, 3), queries.type())), 1};
}

Value apply_masks(const Attending& attending, Value scores) {
  if (attending.visible) {
    scores = select(attending.visible, scores, scalar_like(scores, -ops::kInfinity));
  }
  return attending.bias ? scores + attending.bias : scores;
}

Value weights_of(const Attending& attending, Value scores) {
  Graph& graph = scores.graph();
  if (attending.sinks) {
    const Value column = concat({lengths_of(scores, 0, 3), integers(graph, {1})}, 0);
    const Value sinks = expand(reshape(attending.sinks, Shape{-1, 1, 1}), column);
    return slice(softmax(concat({scores, sinks}, 3), 3), 3, 0, -1);
  }
  const Value weights = softmax(scores, 3), zero = scalar_like(scores, 0);
  if (!attending.visible && !attending.bias) return weights;
  const Value best = reduce(ReduceKind::max, with_rank_4(apply_masks(attending, zero)), {3});
  return select(equal(best, scalar_like(best, -ops::kInfinity)), zero, weights);
}

}  // namespace

Value unpack_heads(Value x, Value count) {
  require(x.rank() == 3, "expected [batch, sequence, features], found {}", x.shape());
  return reshape(x, concat({lengths_of(x, 0, 2), count, length_of(x, 2) / count}, 0));
}

Value split_heads(Value x, int64_t count) {
  return swap_heads(unpack_heads(x, integers(x.graph(), {count})));
}

Value swap_heads(Value x) { return transpose(x, {0, 2, 1, 3}); }

Value join_heads(Value heads) { return merge_axes(swap_heads(heads), 2, 4); }

Value after_past(Value past, Value heads) { return past ? concat({past, heads}, 2) : heads; }

Value positions_from(Value first, Value count) { return unsqueeze(first, {1}) + count_to(count); }

// With each feature's partner in its place, all of them take the same formula, in long rows.
Value rotate(Value heads, Value cos, Value sin, bool interleaved) {
  require(cos.rank() == 3 && sin.rank() == 3,
          "expected angles as [batch, sequence, pairs], found {} and {}", cos.shape(), sin.shape());
  Graph& graph = heads.graph();
  const Value pairs = length_of(cos, 2), two = integers(graph, {2}), turned = pairs * two;
  const int64_t partner_axis = interleaved ? 4 : 3;
  const Value pairing = concat(interleaved ? Values{pairs, two} : Values{two, pairs}, 0);
  const auto for_each_feature = [&](Value first, Value second) {
    const Axes added{1, partner_axis};
    return merge_axes(concat({unsqueeze(first, added), unsqueeze(second, added)}, partner_axis), 3,
                      5);
  };

  const Value x = slice(heads, 3, integers(graph, {0}), turned);
  const Value paired = reshape(x, concat({lengths_of(x, 0, 3), pairing}, 0));
  const Value partners = reshape(reversed(paired, partner_axis), shape_of(x));
  const Value y = x * for_each_feature(cos, cos) +
                  partners * for_each_feature(apply(UnaryKind::negate, sin), sin);
  const Value result =
      x.shape() == heads.shape() ? y : concat({y, slice(heads, 3, turned, length_of(heads, 3))}, 3);
  return reshape(result, shape_of(heads));  // refuses angles for more tokens than there are
}

Value look_up(Value table, Value indices) {
  require(table.rank() == 2 && !element::is_real(indices.type()),
          "expected a matrix and integers, found {} and {}", table.shape(), indices.type());
  return take(table, 0, cast(indices, element::i64));
}

void Attending::add_bias(Value term) {
  term = cast(term, queries.type());
  bias = bias ? bias + term : term;
}

void Attending::show_only(Value condition) {
  visible = visible ? min(visible, condition) : condition;
}

void Attending::show_window(Value positions, int64_t before, int64_t after) {
  const Value own = unsqueeze(positions, {1, 3});
  // No sequence is longer, and the sums cannot overflow.
  const auto reach = [&](int64_t count) {
    return integers(own.graph(), {std::min<int64_t>(count, INT32_MAX)});
  };
  if (before >= 0) show_only(less_equal(own - reach(before), key_positions()));
  if (after >= 0) show_only(less_equal(key_positions(), own + reach(after)));
}

Value Attending::key_positions() const { return count_to(length_of(keys, 2)); }

Value Attending::scores(Stage stage) const {
  const Groups groups(*this);
  const auto [left, factor] = scaled_queries(*this);
  const Value products = matmul(groups.of_queries(left), groups.of_keys(transpose_matrices(keys)));
  Value x = scaled(groups.ungrouped(products), factor);
  if (stage >= Stage::capped && softcap > 0) {
    x = apply(UnaryKind::tanh, x / scalar_like(x, softcap)) * softcap;
  }
  if (stage >= Stage::masked) x = apply_masks(*this, x);
  return stage == Stage::weights ? weights_of(*this, x) : x;
}

Value Attending::output() const {
  const Groups groups(*this);
  if (softcap > 0 || sinks) {
    return groups.ungrouped(
        matmul(groups.of_queries(scores(Stage::weights)), groups.of_keys(values)));
  }
  const auto [left, factor] = scaled_queries(*this);
  Values inputs{groups.of_queries(left), groups.of_keys(transpose_matrices(keys)),
                groups.of_keys(values)};
  if (bias) inputs.push_back(groups.of_queries(bias));
  if (visible) inputs.push_back(groups.of_queries(visible));
  const ops::Attention op{.scale = factor, .zeroes_masked_queries = true};
  return groups.ungrouped(queries.graph().add(op, inputs));
}

Value per_sequence(Value vector) {
  require(vector.rank() == 1, "expected a number for each sequence, found {}", vector.shape());
  return unsqueeze(cast(vector, element::i64), {1, 2, 3});
}

}  // namespace ferrule::onnx
