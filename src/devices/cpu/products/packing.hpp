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
  /// Without a `width`, the panels have the tile kernel's.
  Packer(const View& matrix, const Kernels& kernels, std::optional<int64_t> width = {});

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

/// Packs several matrices, one after another, with all the threads.
class Packing {
 public:
  /// The first `batch_axes` axes of `matrices` tell them apart.
  Packing(const Planning& planning, const View& matrices, size_t batch_axes,
          std::optional<int64_t> width = {});

  /// In floats.
  int64_t size() const { return count_ * matrix_size_; }
  Panels panels(const float* packed, int64_t matrix) const {
    return {packed + matrix * matrix_size_, depth_, matrices_.shape.back()};
  }
  void run(Team& team, const float* source, float* packed) const;
  /// The packed form of `source`: made once if it is a weight, and otherwise by a step.
  Operand plan(const Planning& planning, const Operand& source) const;

 private:
  // Every plan has one for each layer, and seldom runs it, so it makes its `Packer` only then.
  const Kernels* kernels_;
  View matrices_;
  size_t batch_axes_;
  int64_t width_;
  int64_t count_;
  int64_t depth_;
  int64_t matrix_size_;
  int64_t tasks_;
};

/// In floats.
int64_t packed_size(int64_t depth, int64_t columns, const Kernels& kernels);

}  // namespace ferrule::cpu
