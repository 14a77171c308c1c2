#pragma once

#include "ops/convolution.hpp"
#include "ops/formula.hpp"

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

/// x * factor and x + term, with no node where that is x.
inline Value scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }
inline Value shifted(Value x, double term) { return term == 0 ? x : x + term; }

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
/// A vector with one element for each channel, shaped to broadcast along axis 1 of `x`.
Value per_channel(Value vector, Value x);
/// 0, 1, ..., `count` - 1.
Value count_to(Value count);
/// The elements of `vector` at these positions.
Value pick(Value vector, const std::vector<int64_t>& positions);
/// The vector `base`, of a fixed length, with `updates` at these positions.
Value replace_at(Value base, const std::vector<int64_t>& positions, Value updates);

}  // namespace ferrule::onnx
