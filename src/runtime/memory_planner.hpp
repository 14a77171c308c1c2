#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ferrule {

/// A block of memory, and the steps from the first that touches it to the last.
struct Lifetime {
  int64_t bytes;
  int64_t first_step;
  int64_t last_step;
};

struct Placement {
  std::vector<int64_t> offsets;  // each a multiple of the cache line
  int64_t total_bytes = 0;
};

/// Puts blocks in one arena so that those alive together never overlap. Each takes the lowest gap
/// that fits, so the same few addresses are used over and over and stay in the cache.
Placement place_in_arena(std::span<const Lifetime> blocks);

}  // namespace ferrule
