// Exact products of differences of bytes, on the f32 kernels. Those are exact while no sum passes
// 2^24, so a deep product is cut into parts, which are added as i32.
#include "devices/gpu/quantization.hpp"

#include <array>

#include "ops/code_formulas.hpp"
#include "ops/exact_convolution.hpp"
#include "ops/integer_products.hpp"
#include "passes/expand_quantization.hpp"
#include "passes/optimize.hpp"

namespace ferrule::gpu {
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
    const Value sums = reduce(ops::Reduce::Kind::sum, apply(ops::Unary::Kind::abs, in[0]), axes);
    return reduce(ops::Reduce::Kind::max, sums, all_axes(weights.rank()));
  });
  return scalar_of(heaviest).value() * kLargestFactor <= kLargestExactSum;
}

// For a depth that varies, the parts are one more axis of the batch.
Value multiply_in_runs(Value a, Value b) {
  Axes runs_first = all_axes(a.rank() + 1);
  std::swap(runs_first[a.rank() - 2], runs_first[a.rank() - 1]);
  const Value checked =
      reshape(b, concat({lengths_of(b, 0, b.rank() - 2), lengths_of(a, a.rank() - 1, a.rank()),
                         lengths_of(b, b.rank() - 1, b.rank())},
                        0));
  const Value parts = matmul(transpose(in_runs(a, a.rank() - 1, kSafeDepth), runs_first),
                             in_runs(checked, b.rank() - 2, kSafeDepth));
  const Axes runs{parts.rank() - 3};
  return squeeze(reduce(ops::Reduce::Kind::sum, cast(parts, element::i32), runs), runs);
}

Value multiply_exactly(Value a, Value b) {
  const int64_t axis = b.rank() - 2;
  const Dim& depth = b.shape()[axis];
  if (!depth.is_constant()) return multiply_in_runs(a, b);
  if (sums_exactly(b, {axis})) return cast(matmul(a, b), element::i32);
  const auto part = [&](int64_t first, int64_t last) {
    return multiply_exactly(slice(a, a.rank() - 1, first, last), slice(b, axis, first, last));
  };
  // The second part runs to the end, so that a misfit between the operands still shows.
  const int64_t middle = round_up(depth.value() / 2, kSafeDepth);
  return part(0, middle) + part(middle, std::numeric_limits<int64_t>::max());
}

Value convolve_at_once(const ops::Conv& conv, Value x, Value filters) {
  return cast(x.graph().add(ops::ExactConv{conv}, {x, filters}), element::i32);
}

// For one channel under a large window, each part keeps some of the taps.
Value convolve_by_taps(const ops::Conv& conv, Value x, Value filters) {
  const Shape window = to_shape(Dims(filters.shape().begin() + 2, filters.shape().end()));
  const int64_t taps = element_count(window);
  Value sums;
  for (int64_t first = 0; first < taps; first += kSafeDepth) {
    std::vector<float> mask(taps);
    std::fill_n(mask.begin() + first, std::min(kSafeDepth, taps - first), 1.0F);
    const Value part =
        convolve_at_once(conv, x, filters * x.graph().add_constant(make_tensor(window, mask)));
    sums = sums ? sums + part : part;
  }
  return sums;
}

Value convolve_exactly(const ops::Conv& conv, Value x, Value filters) {
  Axes depth_axes = all_axes(filters.rank());
  depth_axes.erase(depth_axes.begin());
  if (sums_exactly(filters, depth_axes)) return convolve_at_once(conv, x, filters);
  const int64_t channels = filters.shape()[1].value();
  if (channels == 1) return convolve_by_taps(conv, x, filters);

  const auto with_channels = [&](Value image, const Shape& lengths) {
    return reshape(
        image,
        concat({lengths_of(x, 0, 1), integers(x.graph(), lengths), lengths_of(x, 2, x.rank())}, 0));
  };
  const Value by_group = with_channels(x, {conv.groups, channels});
  const auto part = [&](int64_t first, int64_t last) {
    return convolve_exactly(
        conv, with_channels(slice(by_group, 2, first, last), {conv.groups * (last - first)}),
        slice(filters, 1, first, last));
  };
  return part(0, channels / 2) + part(channels / 2, channels);
}

Value expand_integer_product(Value root, const Uses& /*uses*/) {
  const auto* conv = root.op<ops::IntegerConv>();
  if (conv == nullptr && !root.is<ops::IntegerMatMul>()) return {};
  const Value a = centered(root.input(0), root.input(2));
  const Value b = centered(root.input(1), root.input(3));
  const bool is_exact = root.type() == element::i32;
  if (conv == nullptr) return is_exact ? multiply_exactly(a, b) : matmul(a, b);
  return is_exact ? convolve_exactly(conv->product, a, b) : root.graph().add(conv->product, {a, b});
}

}  // namespace

std::unique_ptr<Graph> expand_quantization(const Graph& graph) {
  // What reads codes comes last, and then sees how they were made.
  constexpr std::array<Rule, 3> writers{rules::decode_weights, rules::expand_dynamic_quantize,
                                        rules::expand_quantize};
  constexpr std::array<Rule, 2> readers{rules::expand_dequantize, expand_integer_product};
  return optimize(*rewrite(*rewrite(graph, writers), readers));
}

}  // namespace ferrule::gpu
