#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// [..., rows, depth] by [..., depth, columns]. The leading axes broadcast.
struct MatMul {
  static constexpr std::string_view name = "MatMul";

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const MatMul&) const = default;
};

}  // namespace ferrule::ops
