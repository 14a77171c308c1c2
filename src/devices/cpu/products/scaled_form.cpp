#include "devices/cpu/products/scaled_form.hpp"

#include <cfloat>
#include <cmath>

namespace ferrule::cpu {
namespace {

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
  // For each block its reductions and unscaling the results, and two passes over the row's vectors.
  // Fitted to layers of 24 to 2,304 by 32 to 256 on Zen 5, and for int16 to whole models.
  const bool is_short = is_int16(arithmetic);
  const int64_t scaling =
      blocks_in(arithmetic, depth) * (is_short ? 2 : 4) * (6 + ceil_div(columns, lanes)) +
      (is_short ? 3 : 7) * ceil_div(depth, lanes);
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
    // After a ReLU all the cross terms would have one sign, and their sum would swamp the result.
    const float sign = k % block_depth_ % kPairedRound == 1 ? -1 : 1;
    factors[k] = mean_squares[k] == 0 ? 0 : std::ldexp(sign, exponent);
  }
}

void ScaledForm::invert(const float* factors, float* inverses) const {
  for (int64_t k = 0; k < depth_; ++k) inverses[k] = factors[k] == 0 ? 0 : 1 / factors[k];
}

bool ScaledForm::pack(const View& matrix, const float* elements, const float* factors,
                      float* packed) const {
  const size_t last = matrix.rank() - 1;
  const int64_t columns = matrix.shape[last];
  const std::optional<View> flat = matrix.reshaped({depth_, columns});
  const bool has_rows = flat && flat->strides[1] == 1;
  std::vector<float> inverses(depth_), gathered(has_rows ? 0 : depth_ * panel_width_);
  invert(factors, inverses.data());

  bool is_exact = true;
  for (int64_t first = 0; first < columns; first += panel_width_) {
    const int64_t count = std::min(panel_width_, columns - first);
    const float* start = elements + first * matrix.strides[last];
    if (!has_rows) {
      const View part = matrix.sliced(last, 0, count);
      StridedCopy(element::f32, part, View::dense(part.shape)).run(start, gathered.data());
    }
    const Source rows = has_rows ? Source{start, flat->strides[0]} : Source{gathered.data(), count};
    const Target panel{packed + packed_size(first), round_up(count, hardware_.kernels->lanes)};
    for (int64_t index = 0; index < blocks_; ++index) {
      const int64_t k = block(index).begin;
      is_exact &= hardware_.kernels->scaled().scale_columns(
          {arithmetic_,
           rows.at(k, 0),
           {block(index).size(), count},
           factors + k,
           &inverses[k],
           panel.at(panel_offset(index) + kTermWords, 0)});
    }
  }
  return is_exact;
}

void ScaledForm::unpack(const View& matrix, const float* factors, const float* packed,
                        float* elements) const {
  const size_t last = matrix.rank() - 1;
  const int64_t columns = matrix.shape[last];
  std::vector<float> given(depth_ * panel_width_);
  for (int64_t first = 0; first < columns; first += panel_width_) {
    const int64_t count = std::min(panel_width_, columns - first);
    const Source panel{packed + packed_size(first), round_up(count, hardware_.kernels->lanes)};
    for (int64_t index = 0; index < blocks_; ++index) {
      const Source words = panel.at(panel_offset(index) + kTermWords, 0);
      const auto [k, end] = block(index);
      const Target rows{&given[k * count], count};
      const Extent extent{end - k, count};
      const ops::Binary times{ops::Binary::Kind::multiply};
      hardware_.kernels->binary(times, words, {words.at(kScaleTerm, 0).data, 0}, rows, extent);
      hardware_.kernels->binary(times, rows, {factors + k, 1, true}, rows, extent);
    }
    const View part = matrix.sliced(last, 0, count);
    StridedCopy(element::f32, View::dense(part.shape), part)
        .run(given.data(), elements + first * matrix.strides[last]);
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

std::vector<double> mean_squares(const Kernels& kernels, Team& team, const View& matrix,
                                 const float* elements) {
  // In memory it is [outer, columns, inner]. Threads share out the depth, so no sum depends on
  // them.
  const int64_t columns = matrix.shape.back(), depth = matrix.size() / columns;
  const int64_t inner = columns == 1 ? depth : matrix.strides.back(), outer = depth / inner;
  const int64_t room = inner == 1 ? 1 : round_up(inner, kLineFloats);
  std::vector<double> sums(outer * room), means;
  team.for_each(team.size(), [&](int64_t task, int /*thread*/) {
    if (inner == 1) {
      const Interval own = even_part(outer, team.size(), task);
      return kernels.scaled().add_squares_of_rows({elements + own.begin * columns, columns},
                                                  {own.size(), columns}, sums.data() + own.begin);
    }
    const Interval own = even_part(inner, team.size(), task, kLineFloats);
    for (int64_t i = 0; i < outer; ++i) {
      kernels.scaled().add_squares_of_columns({elements + i * columns * inner + own.begin, inner},
                                              {columns, own.size()},
                                              sums.data() + i * room + own.begin);
    }
  });
  means.reserve(depth);
  StridedLoop{matrix.axes(0, matrix.rank() - 1)}.for_each([&](const auto& at) {
    const auto [slice, place] = std::div(at[0], columns * inner);
    means.push_back(sums[slice * room + place] / static_cast<double>(columns));
  });
  return means;
}

}  // namespace ferrule::cpu
