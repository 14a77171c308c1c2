#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// softmax(scale * Q K + mask) V, with the softmax along the last axis.
///
/// Inputs: Q [..., queries, depth], K [..., depth, keys], V [..., keys, width], and perhaps a mask.
/// Everything broadcasts as it does in the formula, so the mask may enlarge any axis of Q K.
struct Attention {
  static constexpr std::string_view name = "Attention";
  float scale = 1;
  /// Weights that come out as NaN, as they do where every key is masked, count as zero.
  bool zeroes_nan_weights = false;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const Attention&) const = default;
};

}  // namespace ferrule::ops
