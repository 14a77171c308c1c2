#pragma once

#include "ferrule/tensor.hpp"

namespace ferrule {

class WeightBlock;

struct TensorInternals {
  static void* address(const Tensor& tensor);
  /// The tensor's owner keeps it alive.
  static WeightBlock*& block(const Tensor& tensor);
};

}  // namespace ferrule
