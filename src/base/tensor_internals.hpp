#pragma once

#include "ferrule/tensor.hpp"

namespace ferrule {

class WeightBlock;

struct TensorInternals {
  static void* address(const Tensor& tensor);
  /// A dense tensor that owns this memory as if it had allocated it.
  static Tensor owning(element::Type type, Shape shape, std::shared_ptr<std::byte> memory);
  /// The tensor's owner keeps it alive.
  static WeightBlock*& block(const Tensor& tensor);
  /// The sequence with one more item. It is changed in place if this is its only handle.
  static Tensor with_item(Tensor sequence, int64_t position, const Tensor& item);
  /// It allocated its memory, and there is no other handle to that.
  static bool is_sole_owner(const Tensor& tensor);
};

}  // namespace ferrule
