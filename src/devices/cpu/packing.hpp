#pragma once

#include "base/strided_copy.hpp"
#include "devices/cpu/planners.hpp"

namespace ferrule::cpu {

/// The right side of a product as the tile kernel reads it: cut into panels of columns, each of
/// which is stored by depth. All but the last have the full width.
struct Panels {
  const float* data;
  int64_t depth;
  int64_t columns;

  const float* at(int64_t column) const { return data + column * depth; }
};

/// Packs matrices of one layout into panels.
class Packer {
 public:
  /// The last axis of `matrix` is its columns, and the others make up its depth.
  Packer(const View& matrix, const Kernels& kernels);

  int64_t panel_count() const { return ceil_div(columns_, width_); }
  /// In floats.
  int64_t packed_size() const { return depth_ * padded_columns_; }
  Panels panels(const float* packed) const { return {packed, depth_, columns_}; }
  void pack(const float* matrix, float* packed, Interval panels) const;
  void pack(const float* matrix, float* packed) const { pack(matrix, packed, {0, panel_count()}); }

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t padded_columns_;
  int64_t width_;
  int64_t column_stride_;
  StridedCopy full_panel_;
  StridedCopy last_panel_;
};

/// Packs every matrix of `weights`, one after another: once if it is a constant, and otherwise in a
/// step. The first `batch_axes` axes of `matrices`, a view of it, tell the matrices apart.
Operand plan_packing(const Planning& planning, const Operand& weights, const View& matrices,
                     size_t batch_axes);

/// In floats.
int64_t packed_size(int64_t depth, int64_t columns, const Kernels& kernels);

}  // namespace ferrule::cpu
