#include "runtime/weight_store.hpp"

#include <algorithm>
#include <utility>

#include "base/arithmetic.hpp"
#include "base/memory.hpp"

namespace ferrule {

std::byte* WeightStore::get(const Tensor& weight, Form form, size_t bytes,
                            const std::function<void(void*)>& fill) {
  Key key{weight.data(), view_of(weight), form.name, std::move(form.parameters)};
  if (const auto found = forms_.find(key); found != forms_.end()) return found->second;
  if (upload_) {
    std::vector<std::byte> staged(bytes);
    fill(staged.data());
    return forms_[std::move(key)] = chunks_.emplace_back(upload_(staged)).get();
  }
  std::byte* memory = allocate(bytes);
  fill(memory);
  return forms_[std::move(key)] = memory;
}

// Forms lie one after another in the order of their use, so that prefetching runs on from one layer
// into the next. Chunks double, which gives small models small pages and large ones huge pages.
std::byte* WeightStore::allocate(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(bytes), kCacheLine);
  if (bytes > free_.size()) {
    const size_t size = std::max({bytes, 2 * total_bytes_, kHugePage / 2});
    free_ = {chunks_.emplace_back(allocate_pages(size)).get(), size};
  }
  total_bytes_ += bytes;
  return std::exchange(free_, free_.subspan(bytes)).data();
}

}  // namespace ferrule
