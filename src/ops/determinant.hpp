#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// Of each square matrix in the last two axes, which the result lacks.
struct Determinant {
  static constexpr std::string_view name = "Determinant";

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Determinant&) const = default;
};

}  // namespace ferrule::ops
