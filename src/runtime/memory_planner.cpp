#include "runtime/memory_planner.hpp"

#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/memory.hpp"
#include "base/view.hpp"

namespace ferrule {

Placement place_in_arena(std::span<const Lifetime> blocks) {
  Axes by_birth = all_axes(blocks.size());
  std::ranges::sort(by_birth, {}, [&](int64_t i) { return std::pair(blocks[i].first_step, i); });

  struct Tenant {
    Interval bytes;
    int64_t last_step;
  };
  std::vector<Tenant> tenants;  // by address
  Placement placement{std::vector<int64_t>(blocks.size())};
  for (const int64_t index : by_birth) {
    const Lifetime& block = blocks[index];
    erase_if(tenants, [&](const Tenant& t) { return t.last_step < block.first_step; });
    const int64_t size = round_up(block.bytes, kCacheLine);
    int64_t offset = 0;
    auto next = tenants.begin();
    for (; next != tenants.end() && next->bytes.begin < offset + size; ++next) {
      offset = next->bytes.end;
    }
    tenants.insert(next, {{offset, offset + size}, block.last_step});
    placement.offsets[index] = offset;
    placement.total_bytes = std::max(placement.total_bytes, offset + size);
  }
  return placement;
}

}  // namespace ferrule
