#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// Attention through a state S of [depth, width] for each head of the values. For each token:
/// S *= decay; S += k (rate (v - k S)), or without correction S += k (rate v); output = q S.
///
/// Inputs, all f32: Q and K as [batch, tokens, heads, depth], V as [batch, tokens, heads, width],
/// S as [batch, heads, depth, width], the decay as [batch, tokens, heads, depth or 1], and the rate
/// as [batch, tokens, heads]. Where one has fewer heads than another, neighbours share each.
///
/// Outputs: [batch, tokens, heads, width], with as many heads as Q or V has, whichever has more;
/// the last S; and perhaps every S, as [batch, tokens, heads, depth, width].
struct LinearAttention {
  static constexpr std::string_view name = "LinearAttention";
  bool corrects;
  bool gives_every_state;

  std::vector<ValueInfo> infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const LinearAttention&) const = default;
};

}  // namespace ferrule::ops
