#pragma once

#include "devices/cpu/products/scaled_form.hpp"

namespace ferrule::cpu {

/// True for constant weights that are mostly not zero, and none huge. Only such weights may be
/// transformed or scaled: one that merely selects or shifts its input has to give it back exactly.
bool are_dense(const Tensor& weights);

/// Multiplies rows by the right side of a layer, in the arithmetic that suits it.
class Multiplier {
 public:
  /// Rows that are ready to be multiplied, by any number of blocks of columns.
  struct Left {
    Rows rows;
    bool is_scaled = false;
    /// Where the next block of rows is likely to be, if that is worth fetching meanwhile.
    std::span<const float> upcoming = {};
  };

  /// `matrices` is a view of `source`. Its first `batch_axes` axes tell them apart, and its last is
  /// their columns. `is_dense` is what `are_dense` says of the source.
  Multiplier(const Planning& planning, Operand source, const View& matrices, size_t batch_axes,
             bool is_dense);

  Arithmetic arithmetic() const { return scaled_ ? scaled_->arithmetic() : Arithmetic::f32; }
  /// The name for a step: `plain`, or the one of the others that says its arithmetic.
  std::string_view name(std::string_view plain, std::string_view paired,
                        std::string_view int16) const;
  int64_t panel_width() const {
    return scaled_ ? scaled_->panel_width() : hardware_.kernels->panel_width;
  }
  const Packing& packing() const { return packing_; }

  /// The operand that `prepare` and `multiply` take as `packed`. Layers that read the same rows may
  /// pass on `common_factors`, empty at first, so that those can often be prepared once for all.
  Operand plan(const Planning& planning, std::vector<float>* common_factors = nullptr) const;
  /// True if `prepare` would give what the other's does, for the same rows.
  bool prepares_as(const Multiplier& other, const float* packed, const float* other_packed) const;

  /// Whole lines of the cache, for `prepare`.
  int64_t scratch_bytes(int64_t rows) const;
  /// `scratch` starts on a line. It and the rows' own table have to outlive the result.
  Left prepare(const Rows& rows, const float* packed, float* scratch) const;
  /// `columns` starts at a panel, and `destination` is at the first row.
  void multiply(const Left& left, const float* packed, Interval columns,
                const Destination& destination, int64_t matrix = 0) const;

 private:
  int64_t table_size(int64_t rows) const { return round_up(2 * rows, kLineFloats); }

  Hardware hardware_;
  Operand source_;
  View matrix_;  // the first
  Packing packing_;
  std::optional<ScaledForm> scaled_;
};

}  // namespace ferrule::cpu
