#pragma once

#include <memory>

#include "base/thread_pool.hpp"
#include "devices/cpu/kernels/narrow.hpp"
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
  bool allows_16_bits() const { return allows_16_bits_; }
  /// Tells matrices apart that have their first codes in common.
  const Shape& identity() const { return identity_; }

  /// Fills zeroed memory with the strips.
  void pack(Team& team, int64_t lanes, std::byte* strips) const;

 private:
  /// Some columns, as the model has them. The parameters are f32, with a row for each block.
  struct Part {
    Tensor codes;
    int codes_per_element = 1;
    Tensor scales;
    Tensor zeros;
  };

  NarrowMatrix(Value weights, Part part, element::Type codes, int64_t block_size);
  static std::shared_ptr<const NarrowMatrix> of_reals(Value weights, const Tensor& reals);
  static std::shared_ptr<const NarrowMatrix> of_codes(Value weights, int bits, int per_element,
                                                      int64_t block_size, bool allows_16_bits);
  void pack_reals(const Part& part, Interval columns, int64_t lanes, std::byte* strip) const;
  void pack_blocks(const Part& part, Interval columns, int64_t lanes, std::byte* strip) const;

  NarrowFormat format_;
  int64_t depth_;
  int64_t columns_;
  bool allows_16_bits_ = false;
  std::vector<Part> parts_;
  Shape identity_;
};

}  // namespace ferrule::cpu
