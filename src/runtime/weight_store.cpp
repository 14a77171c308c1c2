#include "runtime/weight_store.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/checkpoints.hpp"
#include "base/digest.hpp"
#include "base/error.hpp"
#include "base/system/memory.hpp"
#include "base/tensor_access.hpp"

namespace ferrule {

namespace {

uint64_t key_in_block(const WeightBlock& block, const Tensor& weight,
                      const WeightStore::Form& form) {
  const Shape numbers = followed_by_view(form.parameters, view_of(weight));
  return checksum_of(bytes_of_text(fmt::format("{} {} {} {}", form.name, form.parameters.size(),
                                               numbers, block.offset_of(weight))));
}

}  // namespace

const std::byte* WeightStore::get(const Tensor& weight, const Form& form, size_t bytes,
                                  const std::function<void(void*)>& fill) {
  Key key{address_of(weight), view_of(weight), form.name, form.parameters};
  if (const auto found = forms_.find(key); found != forms_.end()) return found->second.get();
  std::shared_ptr<const std::byte> memory = make(weight, form, bytes, fill);
  return (forms_[std::move(key)] = std::move(memory)).get();
}

void WeightStore::offer(const Tensor& weight, const Unpacker& unpacker, Shape parameters) {
  if (WeightBlock* block = WeightBlock::of_whole(weight)) {
    offers_.emplace_back(block, StandIn{&unpacker, std::move(parameters)});
  }
}

std::shared_ptr<const std::byte> WeightStore::make(const Tensor& weight, const Form& form,
                                                   size_t bytes,
                                                   const std::function<void(void*)>& fill) {
  const StopScope whole(kUnstoppable);  // the memory of half a form would not come back
  offers_.clear();
  if (upload_) {
    std::vector<std::byte> staged(bytes);
    fill(staged.data());
    return upload_(staged);
  }
  WeightBlock* block = WeightBlock::of(weight);
  const uint64_t key = block != nullptr ? key_in_block(*block, weight, form) : 0;
  const auto known = block != nullptr ? block->find_form(key) : std::nullopt;
  if (known && known->size == bytes) return known->memory;  // a cache entry could say any size
  const std::shared_ptr<std::byte> memory = allocate(bytes);
  fill(memory.get());
  if (block != nullptr) block->add_form(key, {memory, bytes});
  for (auto& [taker, stand_in] : offers_) {
    stand_in.form = {memory, bytes};
    taker->accept(std::move(stand_in));
  }
  return memory;
}

// Forms lie one after another in the order of their use, so that prefetching runs on from one layer
// into the next. Slabs double, which gives small models small pages and large ones huge pages.
std::shared_ptr<std::byte> WeightStore::allocate(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(bytes), kCacheLine);
  const size_t earlier = std::exchange(total_bytes_, total_bytes_ + bytes);
  return slabs_.take(bytes, std::max(2 * earlier, kHugePage / 2));
}

}  // namespace ferrule
