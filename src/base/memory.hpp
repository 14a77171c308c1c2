#pragma once

#include <cstddef>
#include <memory>

namespace ferrule {

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kHugePage = size_t{2} << 20;

/// Uninitialised memory, aligned to a cache line. Throws an `Error` if there is not enough.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// Zeroed memory on huge pages where the system grants them, for blocks that kernels stream
/// through again and again. Pages that are never touched cost nothing.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

}  // namespace ferrule
