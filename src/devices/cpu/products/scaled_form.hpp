#pragma once

#include "devices/cpu/kernels/scaled.hpp"
#include "devices/cpu/products/product.hpp"

namespace ferrule::cpu {

/// The fastest of those for int16 that the CPU has.
Arithmetic int16_arithmetic(const Hardware& hardware);

/// The cheapest arithmetic for dense constant weights of this size.
Arithmetic choose_arithmetic(const Hardware& hardware, int64_t depth, int64_t columns);

/// About how long a row takes, with its scaling.
int64_t cycles_for_row(const Hardware& hardware, Arithmetic arithmetic, int64_t depth,
                       int64_t columns);

/// How the two sides of a product of one depth are laid out in an arithmetic that scales them. The
/// depth is cut into blocks, each with scales of its own. Sizes are in floats.
///
/// An error here follows the size of a whole row and column, not of each term. So whatever is
/// uneven between the weights' rows is moved into the left side first, by the channels' factors.
class ScaledForm {
 public:
  ScaledForm(const Hardware& hardware, Arithmetic arithmetic, int64_t depth);

  Arithmetic arithmetic() const { return arithmetic_; }
  int64_t panel_width() const { return panel_width_; }

  /// The factors for weights with these mean squares, by depth.
  void find_factors(std::span<const double> mean_squares, float* factors) const;
  /// What weights are multiplied by. A channel that has none has a factor of zero, and keeps that.
  void invert(const float* factors, float* inverses) const;
  int64_t factors_size() const { return round_up(depth_, kLineFloats); }
  int64_t packed_size(int64_t columns) const {
    return panel_height() * round_up(columns, hardware_.kernels->lanes);
  }
  /// Packs a matrix, whose last axis is its columns. A part of one may start at any panel. True
  /// if `unpack` gives it back, bit for bit.
  bool pack(const View& matrix, const float* elements, const float* factors, float* packed) const;
  void unpack(const View& matrix, const float* factors, const float* packed, float* elements) const;

  /// From one scaled row to the next: an odd number of lines, so that they spread over the cache.
  int64_t row_stride() const { return ((blocks_ * block_room_) / kLineFloats | 1) * kLineFloats; }
  /// False if a row cannot be scaled, and so has to be multiplied plainly.
  bool scale(const Rows& rows, const float* factors, Target scaled) const;

  /// As the plain `multiply`. `scaled` has one segment, which starts where `scale` was pointed.
  void multiply(const Rows& scaled, const float* packed, int64_t packed_columns, Interval columns,
                const Destination& destination, std::span<const float> upcoming = {}) const;
  /// Its part for one block. They have to come in order.
  void multiply_block(int64_t index, const Rows& scaled, const float* packed,
                      int64_t packed_columns, Interval columns, const Destination& destination,
                      std::span<const float> upcoming = {}) const;

  int64_t block_count() const { return blocks_; }
  Interval block(int64_t index) const {
    return {index * block_depth_, std::min((index + 1) * block_depth_, depth_)};
  }
  /// Of the block's terms, down a panel.
  int64_t panel_offset(int64_t index) const { return index * (kTermWords + words_in(0)); }

 private:
  int64_t words_in(int64_t index) const { return words_for(arithmetic_, block(index).size()); }
  /// Of the block's first word, in a row.
  int64_t row_offset(int64_t index) const { return index * block_room_ + kLineFloats; }
  int64_t panel_height() const {
    return panel_offset(blocks_ - 1) + kTermWords + words_in(blocks_ - 1);
  }

  Hardware hardware_;
  Arithmetic arithmetic_;
  int64_t depth_;
  int64_t panel_width_;
  int64_t blocks_;
  int64_t block_depth_;
  int64_t block_room_;  // in a row: a line that ends with the terms, and the words
};

/// The name for a step: the one of these that says its arithmetic.
inline std::string_view name_for(const std::optional<ScaledForm>& scaled, std::string_view plain,
                                 std::string_view paired, std::string_view int16) {
  return !scaled ? plain : is_int16(scaled->arithmetic()) ? int16 : paired;
}

/// For each step of depth of a matrix that has no gaps, and whose last axis is its columns. A
/// double holds any of them.
std::vector<double> mean_squares(const Kernels& kernels, Team& team, const View& matrix,
                                 const float* elements);

}  // namespace ferrule::cpu
