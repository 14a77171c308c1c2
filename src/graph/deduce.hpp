#pragma once

#include <vector>

#include "graph/op.hpp"

namespace ferrule {

/// Two for each axis: enough for the pads of any tensor.
inline constexpr int64_t kMaxContents = 2 * kMaxRank;

/// True for the small tensors of i64, i32 or booleans that shape arithmetic is made of.
bool can_have_contents(const ValueInfo& info);

/// How eagerly to compute a result whose inputs are all constant.
enum class Folding : uint8_t {
  weights,  // unless it is far larger than they are
  shapes,   // only if it is no larger than shape arithmetic
};

/// All that can be known of an operator's outputs: types and shapes always, symbolic contents and
/// constant elements where they follow. Building a graph and planning a run both rest on this.
std::vector<ValueInfo> deduce(const Op& op, Inputs inputs, Folding folding);

/// Runs the operator's reference kernel, or takes its view, on inputs that are all constant.
std::vector<Tensor> evaluate(const Op& op, Inputs inputs, std::span<const ValueInfo> outputs);

}  // namespace ferrule
