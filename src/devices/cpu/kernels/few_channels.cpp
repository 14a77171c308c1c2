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
  for (int64_t first = 0; first < rows.count; first += kTileRows) {
    const auto row = [&](int i) FERRULE_INLINE { return std::min(first + i, rows.count - 1); };
    for (int64_t column = 0; column < count; ++column) {
      Vec sums[kTileRows];
      FERRULE_UNROLL for (Vec& sum : sums) sum = splat(0);
      for (int64_t segment = 0; segment < rows.segments; ++segment) {
        const float* weights = columns.at(column, segment * rows.segment_depth).data;
        const float* inputs[kTileRows];
        FERRULE_UNROLL for (int i = 0; i < kTileRows; ++i) {
          inputs[i] = rows.starts[segment * rows.count + row(i)] + rows.offset;
        }
        for_each_vector(rows.segment_depth, [&](auto lanes, int64_t k) FERRULE_INLINE {
          const Vec weight = lanes.load(weights + k);
          FERRULE_UNROLL for (int i = 0; i < kTileRows; ++i) {
            accumulate(sums[i], lanes.load(inputs[i] + k), weight);
          }
        });
      }
      FERRULE_UNROLL for (int i = 0; i < kTileRows; ++i) {
        *output.at(row(i), column).data = hn::GetLane(hn::SumOfLanes(kFloats, sums[i]));
      }
    }
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
