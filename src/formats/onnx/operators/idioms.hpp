#pragma once

#include <functional>

#include "ops/convolution.hpp"
#include "ops/formula.hpp"
#include "ops/normalization.hpp"

// Phrases that lowerings of several families share.
namespace ferrule::onnx {

using UnaryKind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;
using ReduceKind = ops::Reduce::Kind;

inline Value exp(Value x) { return apply(UnaryKind::exp, x); }
inline Value log(Value x) { return apply(UnaryKind::log, x); }
inline Value sqrt(Value x) { return apply(UnaryKind::sqrt, x); }
inline Value abs(Value x) { return apply(UnaryKind::abs, x); }
inline Value min(Value a, Value b) { return apply(BinaryKind::min, a, b); }
inline Value max(Value a, Value b) { return apply(BinaryKind::max, a, b); }
inline Value equal(Value a, Value b) { return apply(BinaryKind::equal, a, b); }
inline Value less(Value a, Value b) { return apply(BinaryKind::less, a, b); }
inline Value less_equal(Value a, Value b) { return apply(BinaryKind::less_equal, a, b); }
inline Value logical_not(Value x) { return equal(x, scalar_like(x, 0)); }

/// What fills the gaps among such elements: zero, or the empty string.
Value blank_like(Value x);

inline Value softmax(Value x, int64_t axis) { return x.graph().add(ops::Softmax{axis}, {x}); }

/// x * factor and x + term, with no node where that is x.
inline Value scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }
inline Value shifted(Value x, double term) { return term == 0 ? x : x + term; }

/// x * sigmoid(alpha * x).
inline Value swish(Value x, double alpha) {
  return x * apply(UnaryKind::sigmoid, scaled(x, alpha));
}

inline bool is_half(element::Type type) { return type == element::f16 || type == element::bf16; }
/// True if f32 holds every number of this type.
inline bool fits_f32(element::Type type) {
  return type == element::f32 || element::size_of(type) <= 2;
}
/// f32 in place of f16 and bf16.
inline Value widened(Value x) { return is_half(x.type()) ? cast(x, element::f32) : x; }
/// `x` if it is real, and otherwise `x` in this type.
inline Value as_reals(Value x, element::Type type) {
  return element::is_real(x.type()) ? x : cast(x, type);
}

/// By NumPy's rules: a vector is a row on the left and a column on the right, and the result loses
/// that axis.
Value multiply_arrays(Value a, Value b,
                      const std::function<Value(Value, Value)>& multiply = matmul);
/// Exchanges the last two axes, if there are two.
Value transpose_matrices(Value x);
/// For each place in the last two axes of `x`, its column minus its row.
Value diagonals_of(Value x);

/// `bias` may be an empty handle.
inline Value convolve(const ops::Conv& op, Value x, Value filters, Value bias) {
  return x.graph().add(op, bias ? Values{x, filters, bias} : Values{x, filters});
}

/// For an input that should have rank 0, but that exporters also write with the shape [1].
inline Value as_scalar(Value x) { return x.rank() == 0 ? x : reshape(x, Shape{}); }
/// A vector of one element.
inline Value length_of(Value x, int64_t axis) { return lengths_of(x, axis, axis + 1); }
/// The number of elements that the axes from `first` up to `last` span, as a vector of one element.
Value size_of(Value x, int64_t first, int64_t last);
/// Makes the axes from `first` up to `last` into one.
Value merge_axes(Value x, int64_t first, int64_t last);
inline Value flattened(Value x) { return merge_axes(x, 0, x.rank()); }
/// False if this length is known not to be a multiple of `part`.
inline bool may_be_multiple(const Dim& length, const Dim& part) {
  return may_equal(floor_div(length, part) * part, length);
}
/// A vector, shaped to broadcast along one axis of a tensor of this rank.
Value along(int64_t axis, int64_t rank, Value vector);
/// A vector with one element for each channel, shaped to broadcast along axis 1 of `x`.
Value per_channel(Value vector, Value x);

/// 0, 1, ..., `count` - 1.
Value count_to(Value count);
Value reversed(Value x, int64_t axis);
/// Adds `length` to the negative ones among these indices.
Value counted_from_front(Value indices, Value length);
/// The slices of `data` at these indices, of i64, along an axis.
Value take(Value data, int64_t axis, Value indices);
/// The elements of `vector` at these positions.
Value pick(Value vector, const std::vector<int64_t>& positions);
/// The vector `base`, of a fixed length, with `updates` at these positions.
Value replace_at(Value base, const std::vector<int64_t>& positions, Value updates);

}  // namespace ferrule::onnx
