#include "graph/script.hpp"

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <unordered_set>

namespace ferrule {

uint32_t fixed_axes_of(const PartialShape& shape) {
  uint32_t axes = 0;
  for (size_t axis = 0; axis < std::min(shape.size(), kMaxRank); ++axis) {
    if (shape[axis].is_static()) axes |= 1U << axis;
  }
  return axes;
}

Slots Routine::finish() {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<Slot> own(&memory), needed(&memory);
  own.reserve(instructions.size());
  needed.reserve(instructions.size());
  own.insert(parameters.begin(), parameters.end());
  for (const Instruction& instruction : instructions) {
    own.insert(instruction.writes.begin(), instruction.writes.end());
  }

  Slots outer;
  needed.insert(kNoSlot);
  const auto is_needed = [&](Slot slot) { return slot != kNoSlot && needed.contains(slot); };
  for (const Slot slot : results) {
    if (needed.insert(slot).second && !own.contains(slot)) outer.push_back(slot);
  }
  for (Instruction& instruction : std::views::reverse(instructions)) {
    if (std::ranges::none_of(instruction.writes, is_needed)) {
      instruction.writes.clear();
      continue;
    }
    for (const Slots* slots : {&instruction.writes, &instruction.reads}) {
      for (const Slot slot : *slots) {
        if (!needed.insert(slot).second) continue;
        (own.contains(slot) ? instruction.expiring : outer).push_back(slot);
      }
    }
  }
  erase_if(instructions, [](const Instruction& instruction) { return instruction.writes.empty(); });
  return outer;
}

}  // namespace ferrule
