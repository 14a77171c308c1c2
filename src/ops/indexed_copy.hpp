#pragma once

#include "base/strided_loop.hpp"
#include "ops/block_loop.hpp"
#include "ops/indexing.hpp"

namespace ferrule::ops {

/// Where the items (the result of a gather, or the updates of a scatter) belong in the data.
struct Addresses {
  /// In the shape of the items: the place of each if its indices were zero, and its first index.
  View origins;
  View indices;
  /// The axes of the data that an item's indices count along, and the distance between those.
  View indexed_axes;
  int64_t index_stride = 0;
};

Addresses addresses_of(const Gather& op, const View& data, const View& indices);
Addresses addresses_of(const GatherElements& op, const View& data, const View& indices);
Addresses addresses_of(const GatherND& op, const View& data, const View& indices);

/// The loop of every gather and scatter, on any strides. It goes through the items in row-major
/// order, and throws at an index that is out of range.
class IndexedCopy {
 public:
  IndexedCopy(element::Type type, Addresses addresses, const View& items);

  /// A block is a run of items that share their indices.
  int64_t block_size() const { return block_size_; }
  int64_t block_count() const { return blocks_.size(); }

  void gather(const void* data, const int64_t* indices, void* items, Interval blocks) const;
  /// Writes only the blocks that start at these offsets of the data, so threads that have
  /// different ones never meet. With no `reduction`, an item replaces what is in its place.
  void scatter(void* data, const int64_t* indices, const void* items, DenseFunction reduction,
               Interval offsets) const;

 private:
  enum : uint8_t { kOrigins, kIndices, kItems };

  /// Calls `move(place, item, count)` with the offsets of each block.
  void for_each_block(const int64_t* indices, Interval blocks, auto move) const;

  element::Type type_;
  StridedLoop blocks_;
  StridedLoop::Offsets steps_in_block_;
  int64_t block_size_ = 1;
  View indexed_axes_;
  int64_t index_stride_;
};

/// Null for no reduction.
DenseFunction dense_function(ScatterReduction reduction, element::Type type);

}  // namespace ferrule::ops
