#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// The reduced axes stay, with length 1.
struct Reduce {
  static constexpr std::string_view name = "Reduce";
  enum class Kind : uint8_t { sum, mean, product, min, max };
  Kind kind;
  Axes axes;  // ascending

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Reduce&) const = default;
};

}  // namespace ferrule::ops
