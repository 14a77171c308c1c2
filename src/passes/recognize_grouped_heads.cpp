// Exporters repeat each head of keys and values for the queries that share it, which would copy the
// whole cache. With an axis of their own for those queries, the keys and values only broadcast.
#include "ops/attention.hpp"
#include "ops/formula.hpp"
#include "ops/views.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

/// [batch, shared * copies, rows, columns], made by repeating [batch, shared, 1, rows, columns].
struct RepeatedHeads {
  Value once;
  int64_t shared = 0;
  int64_t copies = 0;
};

RepeatedHeads before_repeating(Value heads) {
  if (const auto* op = heads.op<ops::Transpose>(); op && op->permutation == Axes{0, 1, 3, 2}) {
    RepeatedHeads found = before_repeating(heads.input(0));
    if (found.once) found.once = transpose(found.once, {0, 1, 2, 4, 3});
    return found;
  }
  if (!heads.is<ops::Reshape>() || !heads.input(0).is<ops::Expand>()) return {};
  const Value once = heads.input(0).input(0);
  const Dims &merged = heads.shape(), &apart = heads.input(0).shape();
  if (merged.size() != 4 || once.rank() != 5 || apart.size() != 5 || once.shape()[2] != 1 ||
      once.shape()[1] != apart[1] || !is_static({apart[1], apart[2]})) {
    return {};
  }
  const auto keeps = [&](size_t from, size_t to) {
    return apart[from] == merged[to] || apart[from] == broadcast(once.shape()[from], merged[to]);
  };
  // A matrix has to be whole: attention broadcasts only the axes before it.
  const bool is_whole = once.shape()[4] == apart[4] && (once.shape()[3] != 1 || apart[3] == 1);
  if (!is_whole || !keeps(0, 0) || !keeps(3, 2) || !keeps(4, 3)) return {};
  return {once, apart[1].value(), apart[2].value()};
}

}  // namespace

Value recognize_grouped_heads(Value root, const Uses& /*uses*/) {
  if (!root.is<ops::Attention>() || root.rank() != 4) return {};
  const RepeatedHeads keys = before_repeating(root.input(1));
  const RepeatedHeads values = before_repeating(root.input(2));
  if (!keys.once || !values.once || keys.shared != values.shared || keys.copies != values.copies) {
    return {};
  }
  const auto with_heads = [](Value x, int64_t first_after, const Shape& heads) {
    const Value middle = integers(x.graph(), heads);
    return reshape(x,
                   concat({lengths_of(x, 0, 1), middle, lengths_of(x, first_after, x.rank())}, 0));
  };
  const auto grouped = [&](Value x) {
    if (x.rank() < 3) return x;
    if (x.rank() == 3) x = unsqueeze(x, {0});
    if (x.shape()[1] == 1) return unsqueeze(x, {1});
    // A length that only a plan can tell may turn out to be 1.
    if (!x.shape()[1].is_constant()) {
      x = expand(x, integers(x.graph(), {keys.shared * keys.copies, 1, 1}));
    }
    return with_heads(x, 2, {keys.shared, keys.copies});
  };
  Values inputs = root.node().inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = i == 1 ? keys.once : i == 2 ? values.once : grouped(inputs[i]);
  }
  const Value result =
      with_heads(root.graph().add(root.node().op, inputs), 3, {keys.shared * keys.copies});
  // It was the keys that had the whole batch, and they have been expanded along it.
  const bool lacks_batch = result.shape()[0] == 1 && root.shape()[0] != 1;
  return lacks_batch ? Value() : result;
}

}  // namespace ferrule::rules
