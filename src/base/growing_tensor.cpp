#include "base/growing_tensor.hpp"

#include <algorithm>
#include <mutex>

#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"
#include "ferrule/growing_cache.hpp"

namespace ferrule {
namespace {

// A block has room for as many positions again, and at least these. Unused pages cost nothing.
constexpr int64_t kLeastSparePositions = 256;

struct SharedBlock {
  std::shared_ptr<std::byte> memory;
  const std::byte* limit = nullptr;
  std::mutex mutex;
  /// Of the living tensors, in rising order.
  std::vector<const std::byte*> ends;
};

/// The deleter of a tensor's owner, through which the tensor is known again. A seed has no block.
struct Claim {
  std::shared_ptr<SharedBlock> block;
  std::shared_ptr<std::byte> seed;

  // Weak pointers to the owner may keep this object, but not the memory.
  void operator()(const void* end) {
    if (block) {
      const std::lock_guard lock(block->mutex);
      block->ends.erase(std::ranges::lower_bound(block->ends, static_cast<const std::byte*>(end)));
    }
    *this = {};
  }
};

const Claim* claim_of(const Tensor& tensor) { return std::get_deleter<Claim>(tensor.get_owner()); }

int64_t bytes_in(element::Type type, const Shape& shape) {
  return element_count(shape) * element_size(type);
}

// `end` has been entered among the block's.
Tensor claimed(std::shared_ptr<SharedBlock> block, std::byte* first, element::Type type,
               const Shape& shape, int64_t axis) {
  std::shared_ptr<const void> owner(first + bytes_in(type, shape), Claim{std::move(block)});
  return {type, shape, first, in_bytes(growing_view(shape, axis).strides, type), std::move(owner)};
}

Tensor copy_to_new_block(const Tensor& past, int64_t axis, const Shape& shape) {
  const element::Type type = past.get_element_type();
  Shape room = shape;
  room[axis] += std::max(shape[axis], kLeastSparePositions);
  const auto block = std::make_shared<SharedBlock>();
  block->memory = allocate(bytes_in(type, room));
  std::byte* first = block->memory.get();
  block->limit = first + bytes_in(type, room);
  block->ends.push_back(first + bytes_in(type, shape));
  Tensor result = claimed(block, first, type, shape, axis);
  copy_elements(past, with_view(result, view_of(result).sliced(axis, 0, past.get_shape()[axis])));
  return result;
}

}  // namespace

View growing_view(const Shape& shape, int64_t axis) {
  Axes order = all_axes(shape.size());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  return View::dense(shape, order);
}

Tensor make_seed(element::Type type, Shape shape, const std::shared_ptr<std::byte>& memory) {
  return {type, std::move(shape), memory.get(), {}, {memory.get(), Claim{nullptr, memory}}};
}

bool is_worth_growing(const Tensor& tensor) { return claim_of(tensor) != nullptr; }

bool is_growing_cache(const Tensor& tensor) {
  const Claim* claim = claim_of(tensor);
  return claim != nullptr && claim->block;
}

Tensor as_growing(const Tensor& tensor, int64_t axis) {
  const Shape& shape = tensor.get_shape();
  if (is_growing_cache(tensor)) {
    const Strides given = view_of(tensor).strides, wanted = growing_view(shape, axis).strides;
    const auto suits = [&](int64_t i) { return shape[i] == 1 || given[i] == wanted[i]; };
    if (std::ranges::all_of(all_axes(shape.size()), suits)) return tensor;
  }
  return copy_to_new_block(tensor, axis, shape);
}

Tensor grow(const Tensor& past, int64_t axis, int64_t length, bool keeps_past) {
  const element::Type type = past.get_element_type();
  Shape shape = past.get_shape();
  shape[axis] = length;
  const std::shared_ptr<SharedBlock>& block = claim_of(past)->block;
  auto* first = static_cast<std::byte*>(past.data());
  const int64_t bytes = bytes_in(type, shape);

  std::unique_lock lock(block->mutex);
  const bool stays = keeps_past && bytes <= block->limit - first &&
                     block->ends.back() == first + past.get_byte_size();
  if (stays) block->ends.push_back(first + bytes);
  lock.unlock();
  return stays ? claimed(block, first, type, shape, axis) : copy_to_new_block(past, axis, shape);
}

}  // namespace ferrule
