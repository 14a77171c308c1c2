#include "base/strided_copy.hpp"

#include <cstring>

#include "base/dispatch.hpp"

namespace ferrule {
namespace {

using Side = StridedCopy::Side;

// A cache line of floats: a tile this wide uses all of each line that it reads.
constexpr int64_t kBand = 16;
// The elements of a tile: 16 KB of floats, against which finding it costs nothing.
constexpr int64_t kCopiedRows = 256, kCopiedAtOnce = kCopiedRows * kBand;
// Starting a run costs about as much as copying this many elements one by one.
constexpr int64_t kLeastRun = 8;

template <class T>
void copy_one_by_one(const T* source, T* destination, Side outer, Side inner) {
  if (inner.length < std::min(outer.length, kBand)) std::swap(outer, inner);
  for (int64_t i = 0; i < outer.length; ++i) {
    const T* from = source + i * outer.source_step;
    T* to = destination + i * outer.destination_step;
    for (int64_t j = 0; j < inner.length; ++j) {
      to[j * inner.destination_step] = from[j * inner.source_step];
    }
  }
}

// Four by four through the compiler's own vectors, which every target has. With fewer rows it
// writes past the last column, and with fewer columns it reads past the last row.
template <int kRows, int kColumns>
void transpose_quad(const uint32_t* source, int64_t source_stride, uint32_t* destination,
                    int64_t destination_stride) {
  using Row = uint32_t __attribute__((vector_size(16)));
  const auto in = [&](int i) {
    Row row;
    std::memcpy(&row, source + std::min(i, kRows - 1) * source_stride, sizeof(row));
    return row;
  };
  const auto out = [&](int i, Row row) {
    if (i < kColumns) std::memcpy(destination + i * destination_stride, &row, sizeof(row));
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

// Does the first rows and columns that make whole quads, and leaves only those in the sides.
template <int kRows, int kColumns>
void transpose_quads(const uint32_t* source, uint32_t* destination, Side& rows, Side& columns) {
  rows.length = (rows.length - (kColumns < 4 ? 1 : 0)) / kRows * kRows;
  columns.length = (columns.length - (kRows < 4 ? 1 : 0)) / kColumns * kColumns;
  const int64_t height = rows.length, source_stride = rows.source_step;
  const int64_t width = columns.length, destination_stride = columns.destination_step;
  // A line of the destination is finished at once: lines that are far apart may evict each other.
  for (int64_t first = 0; first < height; first += kBand) {
    for (int64_t column = 0; column < width; column += kColumns) {
      for (int64_t row = first; row < std::min(first + kBand, height); row += kRows) {
        transpose_quad<kRows, kColumns>(source + row * source_stride + column, source_stride,
                                        destination + column * destination_stride + row,
                                        destination_stride);
      }
    }
  }
}

using Transposer = void (*)(const uint32_t*, uint32_t*, Side&, Side&);

// Two or three channels can go by quads if they are interleaved with nothing else.
Transposer transposer_for(const Side& rows, const Side& columns) {
  if (rows.destination_step != 1 || columns.source_step != 1) return nullptr;
  if (rows.length >= 4 && columns.length >= 4) return transpose_quads<4, 4>;
  if (columns.length > 4 && columns.destination_step == rows.length && rows.length > 1) {
    return rows.length == 2 ? transpose_quads<2, 4> : transpose_quads<3, 4>;
  }
  if (rows.length > 4 && rows.source_step == columns.length && columns.length > 1) {
    return columns.length == 2 ? transpose_quads<4, 2> : transpose_quads<4, 3>;
  }
  return nullptr;
}

template <class T>
void copy_tile(const T* source, T* destination, Side rows, Side columns) {
  if constexpr (std::same_as<T, uint32_t>) {
    if (const Transposer transpose = transposer_for(rows, columns)) {
      Side top = rows, left = columns;
      transpose(source, destination, top, left);
      rows.length -= top.length;
      copy_one_by_one(source + top.length * rows.source_step, destination + top.length, left, rows);
      rows.length += top.length;
      columns.length -= left.length;
      source += left.length;
      destination += left.length * columns.destination_step;
    }
  }
  copy_one_by_one(source, destination, columns, rows);
}

// Takes the axis with these steps out of both views, and every axis that continues it, such as H
// after W.
Side take_side(View& source, View& destination, size_t first) {
  Side side{1, source.strides[first], destination.strides[first]};
  for (size_t axis = source.rank(); axis-- > 0;) {
    if (source.strides[axis] != side.source_step * side.length) continue;
    if (destination.strides[axis] != side.destination_step * side.length) continue;
    side.length *= source.shape[axis];
    source.shape[axis] = destination.shape[axis] = 1;
  }
  return side;
}

std::optional<size_t> innermost_axis(const View& view, bool must_be_contiguous) {
  for (size_t axis = view.rank(); axis-- > 0;) {
    if (view.shape[axis] > 1 && (!must_be_contiguous || view.strides[axis] == 1)) return axis;
  }
  return std::nullopt;
}

}  // namespace

StridedCopy::StridedCopy(element::Type type, const View& source, const View& destination)
    : type_(type),
      loop_(take_plane(source.transposed(destination.order()),
                       destination.transposed(destination.order()))) {}

StridedLoop StridedCopy::take_plane(View source, View destination) {
  StridedLoop whole{source, destination};
  if (whole.size() == 0 || whole.size() == whole.run_length()) return whole;
  const auto row_axis = innermost_axis(destination, true);
  const auto column_axis = innermost_axis(source, true);
  const bool transposes = row_axis && column_axis && row_axis != column_axis;
  if (!transposes && whole.run_length() >= kLeastRun) return whole;

  const auto innermost = [&] { return innermost_axis(destination, false).value_or(0); };
  rows_ = take_side(source, destination, transposes ? *row_axis : innermost());
  columns_ = take_side(source, destination, transposes ? *column_axis : innermost());
  tile_columns_ = kCopiedAtOnce / std::min(rows_.length, kCopiedRows) / kBand * kBand;
  tiles_ = ceil_div(rows_.length, kCopiedRows) * ceil_div(columns_.length, tile_columns_);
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
void StridedCopy::copy_tiles(const T* source, T* destination, Interval tiles) const {
  const int64_t across = ceil_div(columns_.length, tile_columns_);
  int64_t first = tiles.begin / tiles_ * tiles_;  // of the plane at hand
  loop_.for_each({first / tiles_, ceil_div(tiles.end, tiles_)}, [&](const auto& offsets) {
    const int64_t end = std::min(tiles.end - first, tiles_);
    for (int64_t tile = std::max<int64_t>(tiles.begin - first, 0); tile < end; ++tile) {
      const int64_t row = tile / across * kCopiedRows, column = tile % across * tile_columns_;
      Side rows = rows_, columns = columns_;
      rows.length = std::min(kCopiedRows, rows.length - row);
      columns.length = std::min(tile_columns_, columns.length - column);
      copy_tile(source + offsets[0] + row * rows.source_step + column * columns.source_step,
                destination + offsets[1] + row * rows.destination_step +
                    column * columns.destination_step,
                rows, columns);
    }
    first += tiles_;
  });
}

void StridedCopy::run(const void* source, void* destination, Interval pieces) const {
  visit_bits(type_, [&]<class T> {
    const auto* from = static_cast<const T*>(source);
    auto* to = static_cast<T*>(destination);
    tile_columns_ > 0 ? copy_tiles(from, to, pieces) : copy_runs(from, to, pieces);
  });
}

}  // namespace ferrule
