// For the first and last layers of a network, whose few channels would not fill a vector.
#include "devices/cpu/kernels/simd_images.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

constexpr int64_t kSide = ImageKernels::kLeastInterleavedRows;

// Four columns of four rows. Wider vectors would need more shuffles than they save in stores.
HWY_INLINE void transpose_quads(const std::array<const float*, kSide>& rows, int64_t column,
                                Target output) {
  const hn::FixedTag<float, kSide> quad;
  const auto in = [&](int i) FERRULE_INLINE { return hn::LoadU(quad, rows[i] + column); };
  const auto out = [&](int i, auto a, auto b) FERRULE_INLINE {
    hn::StoreU(hn::InterleaveLower(quad, a, b), quad, output.at(i, 0).data);
    hn::StoreU(hn::InterleaveUpper(quad, a, b), quad, output.at(i + 1, 0).data);
  };
  const auto a = in(0), b = in(1), c = in(2), d = in(3);
  out(0, hn::InterleaveLower(quad, a, c), hn::InterleaveLower(quad, b, d));
  out(2, hn::InterleaveUpper(quad, a, c), hn::InterleaveUpper(quad, b, d));
}

template <class Tag>
HWY_INLINE auto sum_of_quads(Tag /*tag*/, hn::Vec<Tag> vector) {
  if constexpr (hn::MaxLanes(Tag()) == kSide) {
    return vector;
  } else {
    const hn::Half<Tag> half;
    return sum_of_quads(half, hn::LowerHalf(half, vector) + hn::UpperHalf(half, vector));
  }
}

// The sums of four vectors' lanes, for little more than the price of one.
HWY_INLINE std::array<float, kSide> sums_of_lanes(const Vec* four) {
  const auto pair = [](Vec a, Vec b) FERRULE_INLINE {
    return hn::InterleaveLower(kFloats, a, b) + hn::InterleaveUpper(kFloats, a, b);
  };
  const auto quad = sum_of_quads(kFloats, pair(pair(four[0], four[2]), pair(four[1], four[3])));
  std::array<float, kSide> sums;
  hn::StoreU(quad, hn::DFromV<std::remove_const_t<decltype(quad)>>(), sums.data());
  return sums;
}

template <int kColumns>
HWY_NOINLINE void take_dot_products(const Rows rows, Source columns, Target output) {
  // Eight sums at least, to hide the latency of a multiply-add.
  constexpr int height = kColumns == 1 ? 2 * kSide : kSide;
  for (int64_t first = 0; first < rows.count; first += height) {
    const auto row = [&](int i) FERRULE_INLINE { return std::min(first + i, rows.count - 1); };
    Vec sums[kColumns][height];
    FERRULE_UNROLL for (int j = 0; j < kColumns; ++j) {
      FERRULE_UNROLL for (int i = 0; i < height; ++i) sums[j][i] = splat(0);
    }
    for (int64_t segment = 0; segment < rows.segments; ++segment) {
      const Source weights = columns.at(0, segment * rows.segment_depth);
      const float* inputs[height];
      FERRULE_UNROLL for (int i = 0; i < height; ++i) {
        inputs[i] = rows.starts[segment * rows.count + row(i)] + rows.offset;
      }
      for_each_vector(rows.segment_depth, [&](auto lanes, int64_t k) FERRULE_INLINE {
        Vec factors[kColumns];
        FERRULE_UNROLL for (int j = 0; j < kColumns; ++j) {
          factors[j] = lanes.load(weights.data + j * weights.stride + k);
        }
        FERRULE_UNROLL for (int i = 0; i < height; ++i) {
          const Vec input = lanes.load(inputs[i] + k);
          FERRULE_UNROLL for (int j = 0; j < kColumns; ++j)
              accumulate(sums[j][i], input, factors[j]);
        }
      });
    }
    FERRULE_UNROLL for (int j = 0; j < kColumns; ++j) {
      FERRULE_UNROLL for (int i = 0; i < height; i += kSide) {
        const std::array<float, kSide> totals = sums_of_lanes(&sums[j][i]);
        FERRULE_UNROLL for (int k = 0; k < kSide; ++k) * output.at(row(i + k), j).data = totals[k];
      }
    }
  }
}

constexpr SimdImageKernels kImageKernels;

}  // namespace

const ImageKernels& SimdKernels::images() const { return kImageKernels; }

void SimdImageKernels::interleave(std::span<const float* const> rows, Interval columns,
                                  float* output) const {
  const int64_t count = std::ssize(rows);
  const int64_t in_quads = columns.size() / kSide * kSide;
  for (int64_t next = 0; next < count; next += kSide) {
    const int64_t row = std::min(next, count - kSide);  // a last quad does some rows again
    const std::array four{rows[row], rows[row + 1], rows[row + 2], rows[row + 3]};
    for (int64_t x = 0; x < in_quads; x += kSide) {
      transpose_quads(four, columns.begin + x, Target{output, count}.at(x, row));
    }
  }
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t x = in_quads; x < columns.size(); ++x) {
      output[x * count + row] = rows[row][columns.begin + x];
    }
  }
}

void SimdImageKernels::multiply_by_columns(const Rows& rows, Source columns, int64_t count,
                                           Target output) const {
  constexpr int most = kRegisters > 16 ? 4 : 3;  // leaves registers for what is multiplied
  for (int64_t first = 0; first < count; first += most) {
    with_constant<most>(count - first, [&](auto kColumns) {
      take_dot_products<kColumns>(rows, columns.at(first, 0), output.at(0, first));
    });
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
