#include "base/system/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/system/machine.hpp"

namespace ferrule {
namespace {

std::byte* align(void* block, size_t alignment) {
  return static_cast<std::byte*>(block) + (-reinterpret_cast<uintptr_t>(block) & (alignment - 1));
}

// For the whole ones within the block, which then take one fault each in place of 512.
void advise_huge_pages(void* block, size_t bytes) {
  std::byte* first = align(block, kHugePage);
  const auto whole = (static_cast<std::byte*>(block) + bytes - first) / std::ptrdiff_t{kHugePage};
  if (whole > 0) madvise(first, whole * kHugePage, MADV_HUGEPAGE);
}

void require_memory(bool granted, size_t bytes) {
  require(granted, "out of memory: {} bytes were needed", bytes);
}

// Linux grants more than a container may use, and then kills the process that uses it.
void require_within_limit(size_t bytes) {
  constexpr size_t fits_any_container = 64 << 20;  // so that small models never read the files
  if (bytes <= fits_any_container) return;
  require(bytes <= memory_limit(), "out of memory: {} bytes were needed, and there are {} in all",
          bytes, memory_limit());
}

}  // namespace

std::shared_ptr<std::byte> allocate(size_t bytes) {
  require_within_limit(bytes);
  // Aligning by hand keeps small blocks on malloc's fast path, which aligned_alloc bypasses.
  void* block = std::malloc(bytes + kCacheLine);
  require_memory(block != nullptr, bytes);
  advise_huge_pages(block, bytes);
  return {align(block, kCacheLine), [block](std::byte*) { std::free(block); }};
}

std::shared_ptr<std::byte> allocate_pages(size_t bytes) {
  require_within_limit(bytes);
  const size_t size = bytes + kHugePage;
  void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require_memory(block != MAP_FAILED, bytes);
  std::byte* start = align(block, kHugePage);
  advise_huge_pages(start, bytes);
  return {start, [block, size](std::byte*) { munmap(block, size); }};
}

size_t memory_limit() {
  static const size_t limit =
      std::min(read_memory_limit().value_or(INT64_MAX), sysconf(_SC_PHYS_PAGES) * page_size());
  return limit;
}

int64_t page_size() { return sysconf(_SC_PAGESIZE); }

void release_pages(std::span<const std::byte> bytes) {
  std::byte* first = align(const_cast<std::byte*>(bytes.data()), page_size());
  const int64_t pages = (bytes.data() + bytes.size() - first) / page_size();
  if (pages > 0) madvise(first, pages * page_size(), MADV_DONTNEED);
}

void stop_huge_pages(std::span<std::byte> pages) {
  madvise(pages.data(), pages.size(), MADV_NOHUGEPAGE);
}

}  // namespace ferrule
