#include "devices/cpu/scaled_form.hpp"

#include <cfloat>
#include <cmath>

namespace ferrule::cpu {
namespace {

// Weights are scaled at this many times their size, which keeps the squares of a nearly dead
// column within range. They have been divided by their factors, so none is large.
constexpr float kWeightHeadroom = 0x1p35F;

// The error of int16 grows with the square root of a block's depth. Halving it from 768 took a
// fifth off BERT-base's, for 4% of its time.
int64_t blocks_in(Arithmetic arithmetic, int64_t depth) {
  return ceil_div(depth, is_int16(arithmetic) ? kMostScaledDepth / 2 : kMostScaledDepth);
}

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
  const int64_t scaling = blocks_in(arithmetic, depth) * (12 + 2 * ceil_div(columns, lanes)) +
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
      blocks_(blocks_in(arithmetic, depth)),
      block_depth_(std::min(round_up(ceil_div(depth, blocks_), 2 * kLineFloats), depth)),
      block_room_(kLineFloats + round_up(words_in(0), kLineFloats)) {}

void ScaledForm::find_factors(std::span<const double> mean_squares, float* factors) const {
  for (int64_t k = 0; k < depth_; ++k) {
    // Powers of two, so that moving them from one side to the other rounds nothing.
    const int exponent = std::max(std::ilogb(mean_squares[k]) / 2, FLT_MIN_EXP);
    factors[k] = mean_squares[k] == 0 ? 0 : std::ldexp(1.0F, exponent);
    // After a ReLU all the cross terms would have one sign, and their sum would swamp the result.
    if (k % block_depth_ % kPairedRound == 1) factors[k] = -factors[k];
  }
}

void ScaledForm::invert(const float* factors, float* inverses) const {
  for (int64_t k = 0; k < depth_; ++k) inverses[k] = factors[k] == 0 ? 0 : 1 / factors[k];
}

void ScaledForm::pack(const View& matrix, const float* elements, const float* factors,
                      float* packed) const {
  const size_t last = matrix.rank() - 1;
  const int64_t columns = matrix.shape[last], stride = row_stride();
  std::vector<float> inverses(depth_), given(panel_width_ * depth_), scaled(panel_width_ * stride);
  invert(factors, inverses.data());
  std::vector<const float*> table(panel_width_);
  Axes columns_first = all_axes(matrix.rank());
  std::rotate(columns_first.begin(), columns_first.end() - 1, columns_first.end());

  for (int64_t first = 0; first < columns; first += panel_width_) {
    const int64_t count = std::min(panel_width_, columns - first);
    const View part = matrix.sliced(last, 0, count);
    StridedCopy(element::f32, part, View::dense(part.shape, columns_first))
        .run(elements + first * matrix.strides[last], given.data());
    const Target rows{given.data(), depth_};
    hardware_.kernels->binary({ops::Binary::Kind::multiply}, rows, {&kWeightHeadroom, 0, true},
                              rows, {count, depth_});
    scale(rows_of(rows, {count, depth_}, table.data()), inverses.data(), {scaled.data(), stride});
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
                          Interval columns, const Destination& destination,
                          std::span<const float> upcoming) const {
  for (int64_t index = 0; index < blocks_; ++index) {
    multiply_block(index, scaled, packed, packed_columns, columns, destination, upcoming);
  }
}

void ScaledForm::multiply_block(int64_t index, const Rows& scaled, const float* packed,
                                int64_t packed_columns, Interval columns,
                                const Destination& destination,
                                std::span<const float> upcoming) const {
  const Panels weights{packed, panel_height(), packed_columns};
  const Rows rows{scaled.starts, scaled.count, 1, words_in(index),
                  scaled.offset + row_offset(index)};
  const Pass pass{arithmetic_, rows, {panel_offset(index), panel_offset(index + 1)}, upcoming};
  multiply_pass(*hardware_.kernels, pass, weights, columns, destination);
}

std::vector<double> mean_squares(Team& team, const View& matrix, const float* elements) {
  const size_t last = matrix.rank() - 1;
  const int64_t columns = matrix.shape[last], stride = matrix.strides[last];
  const StridedLoop rows{matrix.axes(0, last)};
  std::vector<double> means(rows.size());
  // Few enough columns at a time that a line of each stays in the cache from row to row.
  constexpr int64_t band = 32;
  team.for_each(team.size(), [&](int64_t task, int /*thread*/) {
    const Interval own = even_part(rows.size(), team.size(), task);
    const int64_t width = stride == 1 ? columns : band;
    for (int64_t first = 0; first < columns; first += width) {
      double* mean = means.data() + own.begin;
      rows.for_each(own, [&](const auto& at) {
        double sum = 0;
        for (int64_t column = first; column < std::min(first + width, columns); ++column) {
          const double element = elements[at[0] + column * stride];
          sum += element * element;
        }
        *mean++ += sum / static_cast<double>(columns);
      });
    }
  });
  return means;
}

}  // namespace ferrule::cpu
