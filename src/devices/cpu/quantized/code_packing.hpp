#pragma once

#include "devices/cpu/kernels/codes.hpp"
#include "devices/cpu/products/packing.hpp"

namespace ferrule::cpu {

/// Packs matrices of bytes into panels of words, one matrix after another.
class CodePacking {
 public:
  /// The first `batch_axes` axes of `matrices` tell them apart, and the last is their columns. The
  /// others make up segments of depth, each of which is filled up to whole words.
  CodePacking(const Kernels& kernels, const View& matrices, size_t batch_axes,
              int64_t segment_bytes);

  /// Of each column's weights.
  int64_t words() const { return words_; }
  /// In words, of all the matrices.
  int64_t size() const { return matrices_.axes(0, batch_axes_).size() * matrix_size(); }
  Panels panels(const float* packed, int64_t matrix) const {
    return {packed + matrix * matrix_size(), kCodePanelHeader + words_, columns_};
  }
  /// The packed form of `source`: made once if it is a weight, and otherwise by a step.
  Operand plan(const Planning& planning, const Operand& source) const;
  void unpack(const float* packed, bool is_unsigned, uint8_t* source) const;

 private:
  int64_t matrix_size() const {
    return packed_size(kCodePanelHeader + words_, columns_, *kernels_);
  }
  View depth() const { return matrices_.axes(batch_axes_, matrices_.rank() - 1); }
  /// As `CodeColumns` has them.
  std::vector<int64_t> offsets() const;
  std::function<void(Team&, const uint8_t*, float*)> packer(const Planning& planning,
                                                            bool is_unsigned) const;

  const Kernels* kernels_;
  View matrices_;
  size_t batch_axes_;
  int64_t segment_bytes_;
  int64_t columns_;
  int64_t words_;
};

}  // namespace ferrule::cpu
