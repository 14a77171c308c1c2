// When one position of an axis is all that is read, such as the first or the last token, only that
// is computed: the slice moves up through every operator that treats the positions apart.
#include <algorithm>
#include <limits>

#include "ops/attention.hpp"
#include "ops/formula.hpp"
#include "ops/matmul.hpp"
#include "ops/normalization.hpp"
#include "ops/views.hpp"
#include "passes/rules.hpp"

namespace ferrule::rules {
namespace {

// As many as a layer has; it bounds the recursion, and the next sweep goes on from there.
constexpr int kMostNarrowedNodes = 32;

Dim size_after(Value value, int64_t axis) {
  return product({value.shape().begin() + axis + 1, value.shape().end()});
}

/// Takes one position from values. Axes are counted from the end, as broadcasting aligns them.
class Narrowing {
 public:
  Narrowing(int64_t position, const Uses& uses) : position_(position), uses_(uses) {}

  /// That position of `value`, computed from narrower inputs; or none.
  Value through(Value value, int64_t back, int depth = 0) const {
    if (!uses_.is_single(value) || !element::is_real(value.type()) || depth > kMostNarrowedNodes) {
      return {};
    }
    if (value.is<ops::Reshape>()) return through_reshape(value, back, depth);
    const std::optional<Axes> backs = axes_of_inputs(value, back);
    if (!backs) return {};
    Values inputs = value.node().inputs;
    const Dim& length = value.shape()[value.rank() - back];
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t own = (*backs)[i];
      if (own == 0 || own > inputs[i].rank()) continue;
      const Dim& own_length = inputs[i].shape()[inputs[i].rank() - own];
      if (own_length == 1) continue;
      // An axis that turns out to be broadcast has a first and a last position, but no other.
      if (own_length != length && position_ != 0 && position_ != -1) return {};
      inputs[i] = of(inputs[i], own, depth + 1);
    }
    value.graph().set_origin(value.node().origin);
    return value.graph().add(value.node().op, inputs);
  }

 private:
  Value of(Value value, int64_t back, int depth) const {
    if (const Value narrow = through(value, back, depth)) return narrow;
    const int64_t end = position_ == -1 ? std::numeric_limits<int64_t>::max() : position_ + 1;
    return slice(value, value.rank() - back, position_, end);
  }

  // For each input, the axis that this one of the result comes from, or 0 if it has no such axis.
  static std::optional<Axes> axes_of_inputs(Value value, int64_t back) {
    const Op& op = value.node().op;
    Axes backs(value.node().inputs.size(), back);
    if (op.is<ops::Unary, ops::Binary, ops::Select, ops::Cast>()) {
      return backs;
    }
    if (const auto* transpose = op.as<ops::Transpose>()) {
      return Axes{value.rank() - transpose->permutation[value.rank() - back]};
    }
    if (back == 1) return std::nullopt;
    if (op.is<ops::LayerNorm>()) return backs;
    if (!op.is<ops::MatMul, ops::Attention>()) return std::nullopt;
    // Every row reads all of the right side, or all the keys and values.
    if (back == 2) std::fill_n(backs.begin() + 1, std::min<size_t>(backs.size() - 1, 2), 0);
    return backs;
  }

  Value through_reshape(Value value, int64_t back, int depth) const {
    const Value input = value.input(0);
    const int64_t axis = value.rank() - back;
    Dims lengths = value.shape();
    if (!std::ranges::all_of(lengths, &Dim::is_determined)) return {};
    for (int64_t own = 0; own < input.rank(); ++own) {
      if (input.shape()[own] != lengths[axis] ||
          size_after(input, own) != size_after(value, axis)) {
        continue;
      }
      const Value narrow = of(input, input.rank() - own, depth + 1);
      lengths[axis] = narrow.shape()[own];
      return reshape(narrow, dim_values(value.graph(), lengths));
    }
    return {};
  }

  int64_t position_;
  const Uses& uses_;
};

// None unless the slice takes one position, if there is such a one, from one axis.
std::optional<int64_t> sole_position(Value slice) {
  const auto number = [&](size_t index) -> std::optional<int64_t> {
    const Tensor& elements = slice.input(index).constant();
    if (!elements || elements.get_size() != 1) return std::nullopt;
    return to_vector<int64_t>(elements).front();
  };
  const auto start = number(1), end = number(2);
  if (!start || !end || number(3) != 1) return std::nullopt;
  if (*start == -1) return *end >= std::numeric_limits<int32_t>::max() ? start : std::nullopt;
  return *start < *end && *end - 1 == *start ? start : std::nullopt;
}

}  // namespace

Value narrow_to_position(Value root, const Uses& uses) {
  const auto* slice = root.op<ops::Slice>();
  const auto position = slice != nullptr ? sole_position(root) : std::nullopt;
  if (!position || root.input(0).shape()[slice->axes[0]] == 1) return {};
  const Value narrow =
      Narrowing(*position, uses).through(root.input(0), root.rank() - slice->axes[0]);
  root.graph().set_origin(root.node().origin);
  return narrow;
}

}  // namespace ferrule::rules
