#include "devices/gpu/steps/lane_groups.hpp"

#include <algorithm>
#include <bit>

namespace ferrule::gpu {
namespace {

// These four are derived, not measured. A larger group spends longer at its barriers.
constexpr int64_t kLaneGroupThreads = 256;
// This many floats fill a line of the cache.
constexpr int64_t kAdjacentThreads = 32;
// A thread's loads overlap, so a few cost hardly more than one, and save rounds of merging.
constexpr int64_t kElementsPerMember = 4;
// Parts need a second launch, which takes about as long as a thread does over this many elements.
constexpr int64_t kLeastShareOfPart = 32;

constexpr std::string_view kLaneMacros = R"(
#define FOR_SHARE(j) for (u32 j = part * members + member; j < lane_length; j += parts * members)
#define SLOT(m) (THREAD(0) + ((m) - member) * spacing)
#define MERGE_MEMBERS(total, array, merged)                                        \
  array[THREAD(0)] = total;                                                        \
  BARRIER();                                                                       \
  for (int apart = members / 2; apart > 0; apart /= 2) {                           \
    if (member < apart)                                                            \
      array[THREAD(0)] = merged(array[THREAD(0)], array[SLOT(member + apart)]);    \
    BARRIER();                                                                     \
  }                                                                                \
  total = array[SLOT(0)];                                                          \
  BARRIER()
)";

constexpr std::string_view kFindLane = R"(
  const int member = THREAD(0) / spacing % members;
  const int part = GROUP(1);
  const u32 lane = (u32)GROUP(0) * (THREADS / members) +
                   THREAD(0) / (spacing * members) * spacing + THREAD(0) % spacing;
  const u32 lane_length = lane < (u32)lanes ? full_length : 0;
  const bool is_leader = lane < (u32)lanes && member == 0;
)";

int64_t power_of_two_from(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
}

}  // namespace

LaneGroups::LaneGroups(const Limits& limits, const View& view, const Axes& axes)
    : limits_(limits),
      layout_(view, axes),
      indexing_(2),
      threads_(std::min(kLaneGroupThreads, power_of_two_from(limits.group_threads + 1) / 2)),
      spacing_(std::min({power_of_two_from(layout_.inner), kAdjacentThreads, threads_})) {
  for (const int64_t axis : layout_.order) {
    indexing_[std::ranges::count(axes, axis)].push_back(axis);
  }
  const int64_t to_coalesce = std::min(layout_.length, kAdjacentThreads / spacing_);
  const int64_t wanted = std::max(to_coalesce, ceil_div(layout_.length, kElementsPerMember));
  members_ = std::min(power_of_two_from(wanted), threads_ / spacing_);
}

int64_t LaneGroups::useful_parts() const {
  constexpr int64_t groups_per_unit = 4;  // 1,024 threads, which any unit can hold
  const int64_t to_fill = groups_per_unit * limits_.compute_units / groups();
  return std::max<int64_t>(std::min(to_fill, layout_.length / (members_ * kLeastShareOfPart)), 1);
}

void LaneGroups::launch(KernelBuilder& kernel, std::string_view body, int64_t parts) const {
  kernel.define("THREADS", threads_);
  kernel.include(kLaneMacros);
  kernel.number("lanes", layout_.lanes());
  kernel.number("full_length", layout_.length);
  kernel.number("members", members_);
  kernel.number("spacing", spacing_);
  kernel.number("parts", parts);
  kernel.launch(fmt::format("{}{}", kFindLane, body), {groups(), parts, 1}, {threads_, 1, 1});
}

}  // namespace ferrule::gpu
