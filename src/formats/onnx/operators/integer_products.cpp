#include "formats/onnx/operators/integer_products.hpp"

#include "formats/onnx/operators/idioms.hpp"
#include "formats/onnx/operators/quantization.hpp"
#include "ops/exact_convolution.hpp"

namespace ferrule::onnx {
namespace {

constexpr int64_t kLargestFactor = 255;
constexpr int64_t kLargestExactSum = int64_t{1} << 24;
// A sum of this many products is exact, whatever the factors are.
constexpr int64_t kSafeDepth = 256;
static_assert(kSafeDepth * kLargestFactor * kLargestFactor <= kLargestExactSum);

// True if no partial sum over these axes of the weights can be inexact, for any data.
bool sums_exactly(Value weights, const Axes& axes) {
  if (element_count(to_shape(permute(weights.shape(), axes))) <= kSafeDepth) return true;
  if (!weights.constant()) return false;
  const Value heaviest = precomputed({weights}, [&](const Values& in) {
    return reduce(ReduceKind::max, reduce(ReduceKind::sum, abs(in[0]), axes),
                  all_axes(weights.rank()));
  });
  return scalar_of(heaviest).value() * kLargestFactor <= kLargestExactSum;
}

// What cannot be cut is computed in f64, slowly. Through i64 an overflow wraps, as the parts' does.
Value wide(Value x) { return cast(x, element::f64); }
Value wrapped(Value sums) { return cast(cast(sums, element::i64), element::i32); }

// The second part runs to the end, so that a misfit between the operands still shows.
std::pair<Value, Value> cut(Value x, int64_t axis, int64_t position) {
  return {slice(x, axis, 0, position),
          slice(x, axis, position, std::numeric_limits<int64_t>::max())};
}

// For a depth that varies, the parts are one more axis of the batch.
Value multiply_in_runs(Value a, Value b) {
  Axes runs_first = all_axes(a.rank() + 1);
  std::swap(runs_first[a.rank() - 2], runs_first[a.rank() - 1]);
  const Value checked = reshape(b, concat({lengths_of(b, 0, b.rank() - 2),
                                           length_of(a, a.rank() - 1), length_of(b, b.rank() - 1)},
                                          0));
  const Value parts = matmul(transpose(in_runs(a, a.rank() - 1, kSafeDepth), runs_first),
                             in_runs(checked, b.rank() - 2, kSafeDepth));
  const Axes runs{parts.rank() - 3};
  return squeeze(reduce(ReduceKind::sum, cast(parts, element::i32), runs), runs);
}

}  // namespace

Value multiply_integers(Value a, Value b) {
  require(a.rank() > 0 && b.rank() > 0, "cannot multiply {} and {}", a.shape(), b.shape());
  const int64_t axis = std::max<int64_t>(b.rank() - 2, 0);
  const Dim& depth = b.shape()[axis];
  require(may_equal(a.shape().back(), depth), "cannot multiply {} and {}", a.shape(), b.shape());
  if (!depth.is_constant()) {
    if (a.rank() > 1 && b.rank() > 1) return multiply_in_runs(a, b);
    return wrapped(multiply_arrays(wide(a), wide(b)));
  }
  if (sums_exactly(b, {axis})) return cast(multiply_arrays(a, b), element::i32);
  const int64_t middle = round_up(depth.value() / 2, kSafeDepth);
  const auto [a_first, a_rest] = cut(a, a.rank() - 1, middle);
  const auto [b_first, b_rest] = cut(b, axis, middle);
  return multiply_integers(a_first, b_first) + multiply_integers(a_rest, b_rest);
}

Value convolve_integers(const ops::Conv& conv, Value x, Value filters) {
  const ops::ExactConv exact{conv};
  if (sums_exactly(filters, axes_between(1, filters.rank()))) {
    return cast(x.graph().add(exact, {x, filters}), element::i32);
  }
  const int64_t channels = filters.shape()[1].value();
  if (channels == 1) return wrapped(x.graph().add(exact, {wide(x), wide(filters)}));

  require(x.rank() == filters.rank() && conv.groups > 0,
          "the filters {} in {} groups do not suit the input {}", filters.shape(), conv.groups,
          x.shape());
  const Value by_group =
      reshape(x, concat({length_of(x, 0), integers(x.graph(), {conv.groups, channels}),
                         lengths_of(x, 2, x.rank())},
                        0));
  const auto [x_first, x_rest] = cut(by_group, 2, channels / 2);
  const auto [filters_first, filters_rest] = cut(filters, 1, channels / 2);
  return convolve_integers(conv, merge_axes(x_first, 1, 3), filters_first) +
         convolve_integers(conv, merge_axes(x_rest, 1, 3), filters_rest);
}

}  // namespace ferrule::onnx
