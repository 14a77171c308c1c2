#include "base/system/slabs.hpp"

#include <algorithm>
#include <utility>

#include "base/system/memory.hpp"

namespace ferrule {

std::shared_ptr<std::byte> Slabs::take(size_t bytes, size_t next_slab_bytes) {
  if (slabs_.empty() || bytes > free_.size()) {
    const size_t size = std::max(bytes, std::min(next_slab_bytes, memory_limit()));
    slabs_.push_back({allocate_pages(size), size});
    free_ = {slabs_.back().memory.get(), size};
  }
  return {slabs_.back().memory, std::exchange(free_, free_.subspan(bytes)).data()};
}

void Slabs::stop_huge_pages() {
  for (const auto& [memory, size] : std::span(slabs_).subspan(stopped_)) {
    ferrule::stop_huge_pages({memory.get(), size});
  }
  stopped_ = slabs_.size();
}

}  // namespace ferrule
