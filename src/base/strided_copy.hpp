#pragma once

#include "base/strided_loop.hpp"
#include "ferrule/element_type.hpp"

namespace ferrule {

/// Copies between two views of one shape. It is all that Transpose, Slice, Expand and Concat cost
/// when their result has to exist in memory.
class StridedCopy {
 public:
  StridedCopy(element::Type type, const View& source, const View& destination);

  /// The copy divides into this many independent pieces.
  int64_t pieces() const { return loop_.size() * tiles_; }
  void run(const void* source, void* destination, Interval pieces) const;
  void run(const void* source, void* destination) const { run(source, destination, {0, pieces()}); }

  /// An axis of both views.
  struct Side {
    int64_t length = 1;
    int64_t source_step = 0;
    int64_t destination_step = 0;
  };

 private:
  StridedLoop take_plane(View source, View destination);
  template <class T>
  void copy_runs(const T* source, T* destination, Interval elements) const;
  template <class T>
  void copy_tiles(const T* source, T* destination, Interval tiles) const;

  element::Type type_;
  // A copy that transposes, or whose runs are short, goes through a plane of two axes, by tiles.
  // The destination is contiguous along `rows_`, if along either.
  Side rows_;
  Side columns_;
  int64_t tile_columns_ = 0;  // none without a plane
  int64_t tiles_ = 1;
  StridedLoop loop_;  // over the axes outside the plane
};

}  // namespace ferrule
