#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace ferrule {

/// What one inference asks of any device.
struct ModelCost {
  struct Step {
    double flops = 0;
    double activation_bytes = 0;  // read and written
    double weight_bytes = 0;
    /// The id of the first value that it makes.
    size_t value = 0;
  };
  std::vector<Step> steps;
  /// Of the inputs and the outputs, which cross to and from a device with memory of its own.
  double port_bytes = 0;
  /// The model has dynamic shapes, and these are the costs at a usual size: one sample, images of
  /// 224 by 224, and 128 for any other length.
  bool is_nominal = false;
  /// These are the costs of the model's first stage only, and nominal too.
  bool is_partial = false;

  static ModelCost of(const Graph& optimized);
  Step total() const;
  /// Of this many inferences, run as one.
  ModelCost for_batch(int64_t size) const;
};

/// The size at which an input of this shape is weighed.
Shape usual_shape(const PartialShape& shape);
/// At the usual size, if its shape is dynamic.
double usual_bytes(Value value);

}  // namespace ferrule
