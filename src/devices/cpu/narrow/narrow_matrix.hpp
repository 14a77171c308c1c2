#pragma once

#include <memory>

#include "devices/cpu/narrow/strip_packing.hpp"
#include "graph/graph.hpp"

namespace ferrule::cpu {

/// Constant weights that can be laid out in a `NarrowFormat` without changing any of them.
class NarrowMatrix {
 public:
  /// For a matrix that is an encoded weight, or f32 that has only 16 bits in use, as a model that
  /// was trained in bf16 or f16 has. Null if no format suits it.
  static std::shared_ptr<const NarrowMatrix> of(Value weights);

  bool can_be_followed_by(const NarrowMatrix& next) const;
  /// Adds the columns of `next`.
  void append(const NarrowMatrix& next);

  const NarrowFormat& format() const { return format_; }
  /// The format's may be more, with weights that are to meet zeros.
  int64_t depth() const { return depth_; }
  int64_t columns() const { return columns_; }
  /// As `ops::DequantizePacked` has it.
  int least_bits() const { return least_bits_; }
  /// Tells matrices apart that have their first codes in common, in every process.
  int64_t identity() const { return identity_; }

  /// Fills zeroed memory with the strips.
  void pack(StepBuilder& steps, const Kernels& kernels, std::byte* strips) const;

 private:
  NarrowMatrix(Value weights, NarrowColumns part, element::Type codes, int64_t block_size);
  static std::shared_ptr<const NarrowMatrix> of_reals(Value weights, const Tensor& reals);
  static std::shared_ptr<const NarrowMatrix> of_codes(Value weights, int bits, int per_element,
                                                      int64_t block_size, int least_bits);
  void add_to_identity(uint64_t mark);

  NarrowFormat format_;
  int64_t depth_;
  int64_t columns_;
  int least_bits_ = 32;
  std::vector<NarrowColumns> parts_;
  int64_t identity_ = 0;
};

}  // namespace ferrule::cpu
