#include "devices/cpu/scaled_form.hpp"

#include <cmath>

namespace ferrule::cpu {
namespace {

// Weights are scaled at this many times their size, which keeps the squares of a nearly dead
// channel within range. They have been divided by their factors, so none is large.
constexpr float kWeightHeadroom = 0x1p35F;
// A factor for weights that are all zeros, or next to it.
constexpr int kLeastFactorExponent = -40;

// Times the rate of plain f32, as measured on Zen 5. Without VNNI, Intel's three vector ports
// make int16 1.5 times as fast, and AMD's four twice.
double speed_of(Arithmetic arithmetic) {
  constexpr std::array speeds{1.0, 1.4, 1.5, 2.0, 2.8};
  return speeds[static_cast<size_t>(arithmetic)];
}

}  // namespace

int64_t cycles_for_row(const Hardware& hardware, Arithmetic arithmetic, int64_t depth,
                       int64_t columns) {
  const int64_t lanes = hardware.kernels->lanes;
  const int64_t plain = hardware.cycles_to_multiply_add(depth * round_up(columns, lanes));
  if (arithmetic == Arithmetic::f32) return plain;
  // For each block: its reductions, two passes over its vectors, and unscaling the results.
  const int64_t scaling = ceil_div(depth, kMostScaledDepth) * (12 + 2 * ceil_div(columns, lanes)) +
                          3 * ceil_div(depth, lanes);
  return std::llround(static_cast<double>(plain) / speed_of(arithmetic)) + scaling;
}

Arithmetic int16_arithmetic(const Hardware& hardware) {
  using enum Arithmetic;
  return !hardware.has_vnni ? int16 : hardware.pairs ? paired_int16 : vnni_int16;
}

Arithmetic choose_arithmetic(const Hardware& hardware, int64_t depth, int64_t columns) {
  using enum Arithmetic;
  const Arithmetic other = hardware.allows_int16 ? int16_arithmetic(hardware)
                           : hardware.pairs      ? paired_f32
                                                 : f32;
  // A near tie is not worth the rounding.
  const bool pays = cycles_for_row(hardware, other, depth, columns) * 20 <
                    cycles_for_row(hardware, f32, depth, columns) * 19;
  return pays ? other : f32;
}

ScaledForm::ScaledForm(const Hardware& hardware, Arithmetic arithmetic, int64_t depth)
    : hardware_(hardware),
      arithmetic_(arithmetic),
      depth_(depth),
      panel_width_(panel_width_for(arithmetic, *hardware.kernels)),
      blocks_(ceil_div(depth, kMostScaledDepth)),
      block_depth_(std::min(round_up(ceil_div(depth, blocks_), 2 * kLineFloats), depth)),
      block_room_(kLineFloats + round_up(words_in(0), kLineFloats)) {}

void ScaledForm::find_factors(std::span<const float> mean_squares, float* factors) const {
  for (int64_t k = 0; k < depth_; ++k) {
    // Powers of two, so that moving them from one side to the other rounds nothing.
    factors[k] = std::ldexp(1.0F, std::max(std::ilogb(mean_squares[k]) / 2, kLeastFactorExponent));
    // After a ReLU all the cross terms would have one sign, and their sum would swamp the result.
    if (k % block_depth_ % kPairedRound == 1) factors[k] = -factors[k];
  }
}

void ScaledForm::pack(const View& matrix, const float* elements, const float* factors,
                      float* packed) const {
  const size_t last = matrix.rank() - 1;
  const int64_t columns = matrix.shape[last], stride = row_stride();
  std::vector<float> inverses(depth_), given(panel_width_ * depth_), scaled(panel_width_ * stride);
  for (int64_t k = 0; k < depth_; ++k) inverses[k] = kWeightHeadroom / factors[k];
  std::vector<const float*> table(panel_width_);
  Axes columns_first = all_axes(matrix.rank());
  std::rotate(columns_first.begin(), columns_first.end() - 1, columns_first.end());

  for (int64_t first = 0; first < columns; first += panel_width_) {
    const int64_t count = std::min(panel_width_, columns - first);
    const View part = matrix.sliced(last, 0, count);
    StridedCopy(element::f32, part, View::dense(part.shape, columns_first))
        .run(elements + first * matrix.strides[last], given.data());
    scale(rows_of({given.data(), depth_}, {count, depth_}, table.data()), inverses.data(),
          {scaled.data(), stride});
    const int64_t width = round_up(count, hardware_.kernels->lanes);
    for (int64_t index = 0; index < blocks_; ++index) {
      float* terms = packed + packed_size(first) + panel_offset(index) * width;
      const Shape shape{kTermWords + words_in(index), count};
      StridedCopy(element::f32, {shape, {1, stride}}, {shape, {width, 1}})
          .run(&scaled[row_offset(index) - kTermWords], terms);
      for (int64_t column = 0; column < count; ++column) terms[column] /= kWeightHeadroom;
    }
  }
}

bool ScaledForm::scale(const Rows& rows, const float* factors, Target scaled) const {
  bool are_regular = true;
  for (int64_t index = 0; index < blocks_; ++index) {
    are_regular &= hardware_.kernels->scaled().scale(
        {arithmetic_, rows, block(index), factors, scaled.at(0, row_offset(index))});
  }
  return are_regular;
}

void ScaledForm::multiply(const Rows& scaled, const float* packed, int64_t packed_columns,
                          Interval columns, const Destination& destination) const {
  const Panels weights{packed, panel_height(), packed_columns};
  for (int64_t index = 0; index < blocks_; ++index) {
    const Rows rows{scaled.starts, scaled.count, 1, words_in(index),
                    scaled.offset + row_offset(index)};
    const Pass pass{arithmetic_, rows, {panel_offset(index), panel_offset(index + 1)}};
    multiply_pass(*hardware_.kernels, pass, weights, columns, destination);
  }
}

std::vector<float> mean_squares(const Kernels& kernels, Team& team, const View& matrix,
                                const float* elements) {
  // Parts that do not depend on the threads, so that the sums do not either.
  constexpr int64_t most_parts = 16, columns_at_once = 64;
  const size_t last = matrix.rank() - 1;
  const int64_t depth = matrix.axes(0, last).size(), columns = matrix.shape[last];
  const int64_t parts = std::min(most_parts, ceil_div(columns, columns_at_once));
  std::vector<float> sums(parts * depth), means(depth);
  team.for_each(parts, [&](int64_t part, int /*thread*/) {
    std::vector<float> block(depth * columns_at_once), squares(depth);
    const Interval own = even_part(columns, parts, part, columns_at_once);
    for (int64_t first = own.begin; first < own.end; first += columns_at_once) {
      const int64_t count = std::min(columns_at_once, own.end - first);
      const View source = matrix.sliced(last, 0, count);
      StridedCopy(element::f32, source, View::dense(source.shape))
          .run(elements + first * matrix.strides[last], block.data());
      kernels.fold_rows({Fold::squared_distances,
                         {block.data(), count},
                         {depth, count},
                         nullptr,
                         squares.data()});
      for (int64_t k = 0; k < depth; ++k) sums[part * depth + k] += squares[k];
    }
  });
  kernels.sum_columns({sums.data(), depth}, {parts, depth}, 1 / static_cast<float>(columns),
                      means.data());
  return means;
}

}  // namespace ferrule::cpu
