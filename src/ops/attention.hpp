#pragma once

#include "ops/elementwise.hpp"

namespace ferrule::ops {

/// softmax(select(visible, scale * Q K, filler) + mask) V, with the softmax along the last axis.
///
/// Inputs: Q [..., queries, depth], K [..., depth, keys], V [..., keys, width], then perhaps the
/// mask, then perhaps the booleans `visible`. Everything broadcasts as it does in the formula, so
/// these two may enlarge any axis of Q K.
struct Attention {
  static constexpr std::string_view name = "Attention";
  float scale = 1;
  /// Weights that come out as NaN, as they do where every key is masked, count as zero.
  bool zeroes_nan_weights = false;
  /// A query gives zeros if the filler and the mask leave it only scores of -infinity. A NaN from
  /// the data stays.
  bool zeroes_masked_queries = false;
  float filler = -kInfinity;
  /// The mask is added before the selection, not after it.
  bool adds_mask_first = false;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Attention&) const = default;
};

}  // namespace ferrule::ops
