// Products of a few rows, which read the matrix once and in the order in which it lies.
#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// Enough sums at once to hide the latency of a multiply-add.
constexpr int kStripVectors = 4;

// The rows of one head among several are too far apart for the hardware to see them coming.
HWY_INLINE void prefetch_a_band_ahead(const float* from, int64_t stride, int64_t count) {
  for (int64_t i = 0; i < count; i += kLineFloats)
    __builtin_prefetch(from + kBandRows * stride + i, 0, 2);
}

void take_dot_products(const UnpackedProduct p) {
  for (int64_t column = 0; column < p.columns; ++column) {
    const float* weights = p.matrix.data + column * p.matrix.stride;
    prefetch_a_band_ahead(weights, p.matrix.stride, p.rows.segment_depth);
    for (int64_t row = 0; row < p.rows.count; ++row) {
      *p.output.at(row, column).data = sum(
          p.rows.segment_depth, [&, x = p.rows.starts[row]](auto lanes, int64_t i) FERRULE_INLINE {
            return lanes.load(x + i) * lanes.load(weights + i);
          });
    }
  }
}

template <int kVectors>
HWY_INLINE void add_strip(const UnpackedProduct& p, Interval band, auto lanes, int64_t column) {
  for (int64_t row = 0; row < p.rows.count; ++row) {
    const float* x = p.rows.starts[row];
    float* output = p.output.at(row, column).data;
    Vec sums[kVectors];
    FERRULE_UNROLL for (Vec& sum : sums) sum = splat(0);
    for (int64_t k = band.begin; k < band.end; ++k) {
      const float* weights = p.matrix.data + k * p.matrix.stride + column;
      if (row == 0) prefetch_a_band_ahead(weights, p.matrix.stride, kVectors * kLanes);
      FERRULE_UNROLL for (int i = 0; i < kVectors; ++i) {
        sums[i] = hn::MulAdd(splat(x[k]), lanes.load(weights + i * kLanes), sums[i]);
      }
    }
    FERRULE_UNROLL for (int i = 0; i < kVectors; ++i, output += kLanes) {
      lanes.store(band.begin == 0 ? sums[i] : sums[i] + lanes.load(output), output);
    }
  }
}

void add_weighted_rows(const UnpackedProduct p) {
  constexpr int64_t width = kStripVectors * kLanes;
  for (int64_t first = 0; first < p.rows.segment_depth; first += kBandRows) {
    const Interval band{first, std::min(first + kBandRows, p.rows.segment_depth)};
    int64_t column = 0;
    for (; column + width <= p.columns; column += width) {
      add_strip<kStripVectors>(p, band, Whole(), column);
    }
    for_each_vector(p.columns - column, [&](auto lanes, int64_t rest) FERRULE_INLINE {
      add_strip<1>(p, band, lanes, column + rest);
    });
  }
}

}  // namespace

void SimdKernels::multiply_unpacked(const UnpackedProduct& product) const {
  product.is_transposed ? take_dot_products(product) : add_weighted_rows(product);
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
