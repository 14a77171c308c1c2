#include "base/recycler.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "base/system/memory.hpp"

namespace ferrule {

// Nobody waits for the mutex, so a fork cannot leave anybody waiting for ever.
struct Recycler::Shelf {
  std::mutex mutex;
  std::multimap<size_t, std::shared_ptr<std::byte>> blocks;  // by size
  size_t room = 0;

  void put(size_t bytes, std::shared_ptr<std::byte> block) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock || bytes > room) return;
    room -= bytes;
    blocks.emplace(bytes, std::move(block));
  }

  decltype(blocks)::node_type take(size_t bytes) {
    const std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) return {};
    const auto found = blocks.lower_bound(bytes);
    if (found == blocks.end() || found->first > 2 * bytes) return {};
    room += found->first;
    return blocks.extract(found);
  }
};

std::shared_ptr<std::byte> Recycler::take(size_t bytes) {
  constexpr size_t least_bytes = 128 << 10;  // where glibc starts to map and to trim
  if (bytes < least_bytes) return allocate(bytes);
  if (!shelf_) shelf_ = std::make_shared<Shelf>();
  const auto spare = shelf_->take(bytes);
  const size_t size = spare ? spare.key() : bytes;
  std::shared_ptr<std::byte> block = spare ? spare.mapped() : allocate(bytes);
  taken_bytes_ += size;
  std::byte* const first = block.get();
  return {first,
          [size, block = std::move(block), shelf = std::weak_ptr(shelf_)](std::byte*) mutable {
            std::shared_ptr<std::byte> freed = std::move(block);
            if (const auto alive = shelf.lock()) alive->put(size, std::move(freed));
          }};
}

void Recycler::end_round() {
  if (!shelf_) return;
  const std::unique_lock lock(shelf_->mutex, std::try_to_lock);
  if (!lock) return;
  shelf_->blocks.clear();
  shelf_->room = std::exchange(taken_bytes_, 0);
}

}  // namespace ferrule
