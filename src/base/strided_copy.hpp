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
  int64_t pieces() const { return loop_.size() * bands_; }
  void run(const void* source, void* destination, Interval pieces) const;
  void run(const void* source, void* destination) const { run(source, destination, {0, pieces()}); }

 private:
  /// Two axes, of which the source is contiguous along one and the destination along the other.
  struct Plane {
    int64_t rows = 0;  // as the source has them; none if the copy does not transpose
    int64_t columns = 0;
    int64_t source_stride = 0;
    int64_t destination_stride = 0;
  };

  StridedLoop take_plane(View source, View destination);
  template <class T>
  void copy_runs(const T* source, T* destination, Interval elements) const;
  template <class T>
  void transpose_bands(const T* source, T* destination, Interval bands) const;

  element::Type type_;
  Plane plane_;
  int64_t bands_ = 1;
  StridedLoop loop_;  // over the axes outside the plane
};

}  // namespace ferrule
