#pragma once

#include "graph/op.hpp"

namespace ferrule::ops {

/// The probabilities of classes that best agree with the odds within each pair of them.
/// Input: f32 [rows, classes, classes - 1], the chance of each class against each other in turn.
///
/// This is the second method of Wu, Lin and Weng. It stops where LIBSVM does, well short of the
/// exact solution, because models are expected to give the numbers that they gave in training.
struct PairwiseCoupling {
  static constexpr std::string_view name = "PairwiseCoupling";

  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const PairwiseCoupling&) const = default;
};

}  // namespace ferrule::ops
