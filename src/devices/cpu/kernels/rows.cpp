// Kernels that reduce rows or columns.
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

HWY_INLINE float sum_of(const float* x, int64_t count) {
  return long_sum(count, [&](auto lanes, int64_t i) FERRULE_INLINE { return lanes.load(x + i); });
}

}  // namespace

void SimdKernels::exponentiate(const SoftmaxRows& rows) const {
  const int64_t count = rows.extent.columns;
  const auto logits_of = [&](int64_t row) FERRULE_INLINE {
    return [x = rows.input.at(row, 0).data](auto lanes, int64_t i)
               FERRULE_INLINE { return lanes.load(x + i); };
  };
  // A row's peak takes a slow reduction across lanes. Found a row ahead, it is ready in time.
  const auto peak_of = [&](int64_t row) FERRULE_INLINE {
    const auto larger = [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); };
    return hn::MaxOfLanes(kFloats, fold(count, splat(-ops::kInfinity), logits_of(row), larger));
  };
  Vec next_peak = peak_of(0);
  for (int64_t row = 0; row < rows.extent.rows; ++row) {
    const Vec peak = next_peak;
    if (row + 1 < rows.extent.rows) next_peak = peak_of(row + 1);
    float* y = rows.output.at(row, 0).data;
    const Vec sums =
        fill(y, count, [&, logit = logits_of(row)](auto lanes, int64_t i) FERRULE_INLINE {
          return exp2((logit(lanes, i) - peak) * splat(kLog2E));
        });
    rows.shares[row] = 1 / hn::GetLane(hn::SumOfLanes(kFloats, sums));
  }
}

void SimdKernels::softmax_columns(Source x, float* output, Extent extent) const {
  // Row by row, since the rows of an image's planes may all map to one set of the cache.
  constexpr int64_t strip = 256;
  for (int64_t first = 0; first < extent.columns; first += strip) {
    const int64_t width = std::min(strip, extent.columns - first);
    const auto for_each = [&](auto body) FERRULE_INLINE {
      for (int64_t row = 0; row < extent.rows; ++row) {
        for_each_vector(width, [&, start = row * x.stride + first](auto lanes, int64_t column)
                                   FERRULE_INLINE { body(lanes, start + column, column); });
      }
    };
    std::array<float, strip> peaks, totals{};
    peaks.fill(-ops::kInfinity);
    for_each([&](auto lanes, int64_t i, int64_t column) FERRULE_INLINE {
      Whole().store(hn::Max(Whole().load(&peaks[column]), lanes.load(x.data + i)), &peaks[column]);
    });
    for_each([&](auto lanes, int64_t i, int64_t column) FERRULE_INLINE {
      const Vec weight =
          exp2((lanes.load(x.data + i) - Whole().load(&peaks[column])) * splat(kLog2E));
      lanes.store(weight, output + i);
      Whole().store(Whole().load(&totals[column]) + weight, &totals[column]);
    });
    fill(totals.data(), width, [&](auto lanes, int64_t column) FERRULE_INLINE {
      return splat(1) / lanes.load(&totals[column]);
    });
    for_each([&](auto lanes, int64_t i, int64_t column) FERRULE_INLINE {
      lanes.store(lanes.load(output + i) * Whole().load(&totals[column]), output + i);
    });
  }
}

void SimdKernels::normalize(const NormalizedRows& rows) const {
  const int64_t count = rows.extent.columns;
  const float share = 1 / static_cast<float>(count);
  // Each pass waits for a reduction across lanes, so it goes through several rows before the next
  // does: as many as stay in the first level of cache.
  std::array<float, 8> means{}, factors;
  const int64_t band = std::clamp<int64_t>(4096 / count, 1, means.size());
  for (int64_t first = 0; first < rows.extent.rows; first += band) {
    const Source x = rows.input.at(first, 0);
    const int64_t height = std::min(band, rows.extent.rows - first);
    for (int64_t row = 0; rows.subtracts_mean && row < height; ++row) {
      means[row] = sum_of(x.data + row * x.stride, count) / static_cast<float>(count);
    }
    // Centring before squaring keeps the variance of a row far from zero from cancelling.
    for (int64_t row = 0; row < height; ++row) {
      const float squares = long_sum(count, [&](auto lanes, int64_t i) FERRULE_INLINE {
        const Vec centred = lanes.load(x.data + row * x.stride + i) - splat(means[row]);
        return centred * centred;
      });
      factors[row] = 1 / std::sqrt(squares * share + rows.epsilon);
    }
    for (int64_t row = 0; row < height; ++row) {
      const float* from = x.data + row * x.stride;
      const Vec mean = splat(means[row]), factor = splat(factors[row]);
      const auto write = [&](auto affine) FERRULE_INLINE {
        fill(rows.output.at(first + row, 0).data, count, [&](auto lanes, int64_t i) FERRULE_INLINE {
          return affine((lanes.load(from + i) - mean) * factor, lanes, i);
        });
      };
      const float *scale = rows.scale, *bias = rows.bias;
      if (bias != nullptr) {
        write([&](Vec value, auto lanes, int64_t i) FERRULE_INLINE {
          return hn::MulAdd(value, lanes.load(scale + i), lanes.load(bias + i));
        });
      } else {
        write([&](Vec value, auto lanes, int64_t i) FERRULE_INLINE {
          return scale != nullptr ? value * lanes.load(scale + i) : value;
        });
      }
    }
  }
}

void SimdKernels::sum_rows(Source x, Extent extent, float factor, float* sums) const {
  for (int64_t row = 0; row < extent.rows; ++row) {
    sums[row] = sum_of(x.at(row, 0).data, extent.columns) * factor;
  }
}

void SimdKernels::sum_columns(Source x, Extent extent, float factor, float* sums) const {
  std::fill_n(sums, extent.columns, 0.0F);
  for (int64_t first = 0; first < extent.rows; first += kBandRows) {
    const int64_t rows = std::min(kBandRows, extent.rows - first);
    for_each_vector(extent.columns, [&](auto lanes, int64_t column) FERRULE_INLINE {
      const float* from = x.data + first * x.stride + column;
      Vec even = splat(0), odd = rows % 2 != 0 ? lanes.load(from + (rows - 1) * x.stride) : even;
      for (int64_t row = 0; row + 1 < rows; row += 2) {
        even += lanes.load(from + row * x.stride);
        odd += lanes.load(from + (row + 1) * x.stride);
      }
      lanes.store(hn::MulAdd(even + odd, splat(factor), lanes.load(sums + column)), sums + column);
    });
  }
}

}  // namespace ferrule::cpu::FERRULE_ISA
HWY_AFTER_NAMESPACE();
