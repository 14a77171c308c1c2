#include "base/strided_copy.hpp"

#include <cstring>

#include "base/dispatch.hpp"

namespace ferrule {
namespace {

// A cache line of floats: a band of this many columns uses all of each line that it reads.
constexpr int64_t kBand = 16;

// Four by four through the compiler's own vectors, which every target has.
void transpose_4x4(const uint32_t* source, int64_t source_stride, uint32_t* destination,
                   int64_t destination_stride) {
  using Row = uint32_t __attribute__((vector_size(16)));
  const auto in = [&](int i) {
    Row row;
    std::memcpy(&row, source + i * source_stride, sizeof row);
    return row;
  };
  const auto out = [&](int i, Row row) {
    std::memcpy(destination + i * destination_stride, &row, sizeof row);
  };
  const auto low = [](Row a, Row b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Row a, Row b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const Row a = low(in(0), in(2)), b = low(in(1), in(3));
  const Row c = high(in(0), in(2)), d = high(in(1), in(3));
  out(0, low(a, b));
  out(1, high(a, b));
  out(2, low(c, d));
  out(3, high(c, d));
}

template <class T>
void transpose(const T* source, int64_t source_stride, T* destination, int64_t destination_stride,
               int64_t rows, int64_t columns) {
  int64_t row = 0;
  const auto copy_rest_of_row = [&](int64_t r, int64_t first_column) {
    for (int64_t c = first_column; c < columns; ++c) {
      destination[c * destination_stride + r] = source[r * source_stride + c];
    }
  };
  if constexpr (sizeof(T) == 4) {
    for (; row + 4 <= rows; row += 4) {
      int64_t column = 0;
      for (; column + 4 <= columns; column += 4) {
        transpose_4x4(source + row * source_stride + column, source_stride,
                      destination + column * destination_stride + row, destination_stride);
      }
      for (int64_t r = row; r < row + 4; ++r) copy_rest_of_row(r, column);
    }
  }
  for (; row < rows; ++row) copy_rest_of_row(row, 0);
}

std::optional<size_t> contiguous_axis(const View& view) {
  for (size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] == 1 && view.shape[axis] > 1) return axis;
  }
  return std::nullopt;
}

}  // namespace

StridedCopy::StridedCopy(element::Type type, const View& source, const View& destination)
    : type_(type),
      loop_(take_plane(source.transposed(destination.order()),
                       destination.transposed(destination.order()))) {}

StridedLoop StridedCopy::take_plane(View source, View destination) {
  const auto column_axis = contiguous_axis(source);
  const auto row_axis = contiguous_axis(destination);
  if (column_axis && row_axis && column_axis != row_axis && source.size() > 0) {
    plane_ = {1, 1, source.strides[*row_axis], destination.strides[*column_axis]};
    // A side of the plane takes in every axis that continues it in both views, such as H after W.
    const auto extend = [&](int64_t& length, int64_t source_step, int64_t destination_step) {
      for (size_t axis = source.rank(); axis-- > 0;) {
        if (source.strides[axis] != source_step * length) continue;
        if (destination.strides[axis] != destination_step * length) continue;
        length *= source.shape[axis];
        source.shape[axis] = destination.shape[axis] = 1;
      }
    };
    extend(plane_.rows, plane_.source_stride, 1);
    extend(plane_.columns, 1, plane_.destination_stride);
    bands_ = ceil_div(plane_.columns, kBand);
  }
  return {source, destination};
}

template <class T>
void StridedCopy::copy_runs(const T* source, T* destination, Interval elements) const {
  const int64_t source_step = loop_.steps()[0];
  const int64_t destination_step = loop_.steps()[1];
  loop_.for_each_run(elements, [&](const StridedLoop::Offsets& offsets, int64_t count) {
    const T* from = source + offsets[0];
    T* to = destination + offsets[1];
    if (source_step == 1 && destination_step == 1) {
      std::memcpy(to, from, count * sizeof(T));
    } else {
      for (int64_t i = 0; i < count; ++i) to[i * destination_step] = from[i * source_step];
    }
  });
}

template <class T>
void StridedCopy::transpose_bands(const T* source, T* destination, Interval bands) const {
  const auto [rows, columns, source_stride, destination_stride] = plane_;
  for (int64_t band = bands.begin; band < bands.end;) {
    const StridedLoop::Offsets offsets = loop_.offsets_at(band / bands_);
    for (int64_t column = band % bands_ * kBand; column < columns && band < bands.end;
         column += kBand, ++band) {
      transpose(source + offsets[0] + column, source_stride,
                destination + offsets[1] + column * destination_stride, destination_stride, rows,
                std::min(kBand, columns - column));
    }
  }
}

void StridedCopy::run(const void* source, void* destination, Interval pieces) const {
  visit_bits(type_, [&]<class T> {
    const auto* from = static_cast<const T*>(source);
    auto* to = static_cast<T*>(destination);
    plane_.rows > 0 ? transpose_bands(from, to, pieces) : copy_runs(from, to, pieces);
  });
}

}  // namespace ferrule
