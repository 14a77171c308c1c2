#include "runtime/memory_planner.hpp"

#include <algorithm>
#include <limits>
#include <queue>

#include "base/arithmetic.hpp"
#include "base/error.hpp"
#include "base/system/memory.hpp"
#include "base/view.hpp"

namespace ferrule {
namespace {

/// The free parts of an arena without an end. They stay few where thousands of blocks are alive.
class Vacancies {
 public:
  /// From the lowest that is large enough.
  Interval take(int64_t size) {
    const auto gap = std::ranges::find_if(gaps_, [&](Interval g) { return g.size() >= size; });
    require(gap != gaps_.end(), "out of memory: the activations outgrow every address");
    const Interval taken{gap->begin, gap->begin + size};
    gap->begin = taken.end;
    if (gap->size() == 0) gaps_.erase(gap);
    return taken;
  }

  void give_back(Interval bytes) {
    auto next = std::ranges::lower_bound(gaps_, bytes.end, {}, &Interval::begin);
    if (next != gaps_.end() && next->begin == bytes.end) {
      bytes.end = next->end;
      next = gaps_.erase(next);
    }
    if (next != gaps_.begin() && next[-1].end == bytes.begin) {
      next[-1].end = bytes.end;
    } else {
      gaps_.insert(next, bytes);
    }
  }

 private:
  std::vector<Interval> gaps_{{0, std::numeric_limits<int64_t>::max()}};  // by address
};

struct Tenant {
  Interval bytes;
  int64_t last_step;

  bool operator<(const Tenant& other) const { return last_step > other.last_step; }
};

}  // namespace

Placement place_in_arena(std::span<const Lifetime> blocks) {
  Axes by_birth = all_axes(blocks.size());
  std::ranges::sort(by_birth, {}, [&](int64_t i) { return std::pair(blocks[i].first_step, i); });

  Vacancies vacancies;
  std::priority_queue<Tenant> tenants;  // the next to leave on top
  Placement placement{std::vector<int64_t>(blocks.size())};
  for (const int64_t index : by_birth) {
    const Lifetime& block = blocks[index];
    if (block.bytes == 0) continue;
    for (; !tenants.empty() && tenants.top().last_step < block.first_step; tenants.pop()) {
      vacancies.give_back(tenants.top().bytes);
    }
    const Interval bytes = vacancies.take(round_up(block.bytes, kCacheLine));
    tenants.push({bytes, block.last_step});
    placement.offsets[index] = bytes.begin;
    placement.total_bytes = std::max(placement.total_bytes, bytes.end);
  }
  return placement;
}

}  // namespace ferrule
