#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ferrule {

inline constexpr size_t kCacheLine = 64;
inline constexpr size_t kHugePage = size_t{2} << 20;

/// Uninitialised memory, aligned to a cache line. Throws an `Error` if there is not enough.
std::shared_ptr<std::byte> allocate(size_t bytes);

/// Zeroed memory on huge pages where the system grants them, for blocks that kernels stream
/// through again and again. Pages that are never touched cost nothing.
std::shared_ptr<std::byte> allocate_pages(size_t bytes);

/// The machine's memory, or less in a container. No block is larger.
size_t memory_limit();
int64_t page_size();
/// Gives the whole pages among these back. A file's stay readable, and others become zeros.
void release_pages(std::span<const std::byte> bytes);
/// For the result of `allocate_pages`, so that the system does not fill in what is released.
void stop_huge_pages(std::span<std::byte> pages);

}  // namespace ferrule
