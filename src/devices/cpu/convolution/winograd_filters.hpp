#pragma once

#include "devices/cpu/products/scaled_form.hpp"

namespace ferrule::cpu {

/// The runs of a window's taps that are transformed together. A square form has one, of all nine.
std::vector<Interval> winograd_pieces(WinogradForm form, const Shape& filters);

/// Transformed filters: for each block of them, a matrix for each point, to be read front to back.
/// Its depth is the channels of one piece after another. Sizes are in floats.
class WinogradFilters {
 public:
  /// Whole panels on every instruction set.
  static constexpr int64_t kBlock = 64;

  static Arithmetic arithmetic_for(const Hardware& hardware, int64_t depth, int64_t filters);

  WinogradFilters(const Hardware& hardware, const Shape& shape, WinogradForm form);

  /// None if the products are in plain f32. Its factors come first among the weights.
  const std::optional<ScaledForm>& scaled() const { return scaled_; }
  const std::vector<Interval>& pieces() const { return pieces_; }
  int64_t depth() const { return std::ssize(pieces_) * channels_; }
  int64_t blocks() const { return ceil_div(filters_, kBlock); }
  int64_t filters_in(int64_t block) const { return std::min(kBlock, filters_ - block * kBlock); }

  Operand plan(StepBuilder& steps, const Tensor& filters) const;
  /// `rows` are transformed inputs, which are scaled if the weights are.
  void multiply(const Rows& rows, const float* weights, int64_t block, int64_t point,
                Target products) const;

 private:
  int64_t matrix_size(int64_t columns) const {
    return scaled_ ? scaled_->packed_size(columns)
                   : packed_size(depth(), columns, *hardware_.kernels);
  }
  int64_t offset_of(int64_t block, int64_t point) const {
    return (scaled_ ? scaled_->factors_size() : 0) +
           block * form_.point_count() * matrix_size(kBlock) +
           point * matrix_size(filters_in(block));
  }
  void find_factors(Team& team, const Tensor& filters, float* factors) const;
  void transform(const Tensor& filters, int64_t block, float* weights) const;

  Hardware hardware_;
  int64_t channels_;
  int64_t filters_;
  WinogradForm form_;
  std::vector<Interval> pieces_;
  std::optional<ScaledForm> scaled_;
};

}  // namespace ferrule::cpu
