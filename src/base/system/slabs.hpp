#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace ferrule {

/// Lays blocks one after another in slabs from `allocate_pages`. Each block keeps its slab alive.
class Slabs {
 public:
  /// If the last slab lacks the room, a new one has `next_slab_bytes`, or else just enough.
  std::shared_ptr<std::byte> take(size_t bytes, size_t next_slab_bytes);
  /// As the function of that name does, for all the slabs so far.
  void stop_huge_pages();

 private:
  struct Slab {
    std::shared_ptr<std::byte> memory;
    size_t size;
  };

  std::vector<Slab> slabs_;
  size_t stopped_ = 0;  // of those
  std::span<std::byte> free_;
};

}  // namespace ferrule
