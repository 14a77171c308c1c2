#pragma once

#include <cstddef>
#include <memory>

namespace ferrule {

/// Memory for results that their users free again and again. `malloc` would give large blocks back
/// to the system, which then takes a fault for each page: up to a tenth of a model's time.
///
/// What is freed is kept for the next round, up to what the last one took. Blocks may be freed on
/// any thread, and may outlive this.
class Recycler {
 public:
  /// As `allocate`.
  std::shared_ptr<std::byte> take(size_t bytes);
  /// Frees what this round has had no use for.
  void end_round();

 private:
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
  size_t taken_bytes_ = 0;
};

}  // namespace ferrule
