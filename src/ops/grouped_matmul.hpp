#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// Each row times the matrices that it chooses, as in a mixture of experts.
///
/// Inputs: [rows, depth]; matrices [groups, depth, columns]; and the choices, as i64 [rows, count].
/// The result is [rows, count, columns].
struct GroupedMatMul {
  static constexpr std::string_view name = "GroupedMatMul";

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  int64_t flops(Inputs inputs, const Shape& output) const;
  bool operator==(const GroupedMatMul&) const = default;
};

}  // namespace ferrule::ops
