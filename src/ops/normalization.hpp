#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

struct Softmax {
  static constexpr std::string_view name = "Softmax";
  int64_t axis;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Softmax&) const = default;
};

/// Normalises along the last axis. Inputs: the data, then perhaps a scale, then perhaps a bias;
/// these two have the last axis's length, and rank 1.
struct LayerNorm {
  static constexpr std::string_view name = "LayerNorm";
  float epsilon;
  /// False makes it RMSNorm.
  bool subtracts_mean = true;

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const LayerNorm&) const = default;
};

}  // namespace ferrule::ops
