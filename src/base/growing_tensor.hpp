#pragma once

#include "base/view.hpp"
#include "ferrule/tensor.hpp"

// Tensors that get longer along one axis without moving. That axis is outermost in memory, so a
// longer tensor starts with the bytes of a shorter one, and the two can share them. Bytes that a
// living tensor covers are never written again. All of this may be used from any thread.
namespace ferrule {

View growing_view(const Shape& shape, int64_t axis);

/// An ordinary, continuous tensor, except that `is_worth_growing` knows it.
Tensor make_seed(element::Type type, Shape shape, const std::shared_ptr<std::byte>& memory);
/// True for a seed, a growing tensor, and the views that share their owners.
bool is_worth_growing(const Tensor& tensor);

/// The tensor itself if it can grow along `axis`, and otherwise a copy that can.
Tensor as_growing(const Tensor& tensor, int64_t axis);
/// `past`, which is from `as_growing`, with elements after it that the caller is to write. It moves
/// to new memory if there is no room, if a longer tensor is alive, or unless it `keeps_past`.
Tensor grow(const Tensor& past, int64_t axis, int64_t length, bool keeps_past);

}  // namespace ferrule
