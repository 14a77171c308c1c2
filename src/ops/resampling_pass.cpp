#include "ops/resampling_pass.hpp"

#include "base/dispatch.hpp"
#include "ops/interpolation.hpp"

namespace ferrule::ops {
namespace {

template <class T>
void pick(const LineFilter& filter, const T* line, T* output, Interval positions) {
  const int64_t* offsets = filter.offsets.data();
  const int64_t block = filter.block;
  if (block == 1 && filter.doubles && positions.size() == filter.new_length) {
    for (int64_t i = 0, length = filter.length; i < length; ++i) {
      output[2 * i] = output[2 * i + 1] = line[i];
    }
    return;
  }
  if (block == 1) {
#pragma GCC unroll 4
    for (int64_t i = positions.begin; i < positions.end; ++i) *output++ = line[offsets[i]];
    return;
  }
  for (int64_t i = positions.begin; i < positions.end; ++i, output += block) {
    const T* source = line + offsets[i];
    for (int64_t j = 0; j < block; ++j) output[j] = source[j];
  }
}

template <class T, class Source>
void interpolate(const LineFilter& filter, const Source* line, T* output, Interval positions) {
  const T* weights = filter.weights.data<T>();
  const auto each_position = [&](auto taps, auto apply) {
    for (int64_t i = positions.begin; i < positions.end; ++i, output += filter.block) {
      apply(Blend<T>{filter.offsets.data() + i * taps, weights + i * taps, taps});
    }
  };
  const auto element = [&](const Blend<T>& blend) { blend.template apply<1>(line, output); };
  const auto pixel = [&](const Blend<T>& blend) { blend.template apply<3>(line, output); };
  const auto block = [&](const Blend<T>& blend) { blend.apply(line, output, filter.block); };
  const auto with_taps = [&](auto taps) {
    if (filter.block == 3) return each_position(taps, pixel);
    filter.block == 1 ? each_position(taps, element) : each_position(taps, block);
  };
  if (filter.taps == 2) return with_taps(std::integral_constant<int64_t, 2>());
  if (filter.taps == 4) return with_taps(std::integral_constant<int64_t, 4>());
  with_taps(filter.taps);
}

// `output` is at the first of `positions`.
void filter_line(const LineFilter& filter, const void* line, void* output, Interval positions) {
  if (filter.reads_bytes)
    return interpolate(filter, static_cast<const uint8_t*>(line), static_cast<float*>(output),
                       positions);
  const Interval inside{std::clamp(filter.inside.begin, positions.begin, positions.end),
                        std::clamp(filter.inside.end, positions.begin, positions.end)};
  const int64_t first = (inside.begin - positions.begin) * filter.block;
  visit_bits(filter.type, [&]<class T> {
    T* result = static_cast<T*>(output);
    if (inside.size() < positions.size()) {
      std::fill_n(result, positions.size() * filter.block, *static_cast<T*>(filter.filler.data()));
    }
    if (filter.taps == 1) pick(filter, static_cast<const T*>(line), result + first, inside);
  });
  if (filter.taps == 1) return;
  visit_real(filter.type, [&]<class T> {
    interpolate(filter, static_cast<const T*>(line), static_cast<T*>(output) + first, inside);
  });
}

int64_t bytes_of(const LineFilter& filter, int64_t positions) {
  return positions * filter.block * element_size(filter.type);
}

}  // namespace

int64_t ResamplingPass::scratch_bytes() const { return columns ? bytes_of(rows, 1) : 0; }

void ResamplingPass::run(const void* input, void* output, Interval pieces, void* scratch) const {
  const int64_t line_bytes =
      rows.reads_bytes ? rows.length * rows.block : bytes_of(rows, rows.length);
  const int64_t row_bytes = bytes_of(rows, 1);
  const int64_t piece_bytes = columns ? bytes_of(*columns, columns->new_length) : row_bytes;
  const bool copies_rows = rows.taps == 1 && !rows.filler;
  for (int64_t piece = pieces.begin; piece < pieces.end;) {
    const auto [index, row] = std::div(piece, rows.new_length);
    const std::byte* line = static_cast<const std::byte*>(input) + index * line_bytes;
    std::byte* result = static_cast<std::byte*>(output) + piece * piece_bytes;
    const int64_t count = columns ? 1 : std::min(rows.new_length - row, pieces.end - piece);
    const bool follows_row = row > 0 && piece > pieces.begin;
    piece += count;
    if (!columns) {
      filter_line(rows, line, result, {row, row + count});
    } else if (copies_rows && follows_row && rows.offsets[row] == rows.offsets[row - 1]) {
      std::copy_n(result - piece_bytes, piece_bytes, result);
    } else if (copies_rows) {
      filter_line(*columns, line + rows.offsets[row] / rows.block * row_bytes, result,
                  {0, columns->new_length});
    } else {
      filter_line(rows, line, scratch, {row, row + 1});
      filter_line(*columns, scratch, result, {0, columns->new_length});
    }
  }
}

}  // namespace ferrule::ops
