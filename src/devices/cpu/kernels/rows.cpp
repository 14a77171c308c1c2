// Kernels that reduce rows or columns.
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::FERRULE_ISA {
namespace {

// Adding this many terms at a time, and then their sums, keeps rounding from growing with length.
constexpr int64_t kTermsPerSum = 256;

HWY_INLINE float long_sum(int64_t count, auto term) {
  double total = 0;
  for (int64_t first = 0; first < count; first += kTermsPerSum * kLanes) {
    total += sum(std::min(kTermsPerSum * kLanes, count - first),
                 [&](auto lanes, int64_t i) FERRULE_INLINE { return term(lanes, first + i); });
  }
  return static_cast<float>(total);
}

HWY_INLINE float sum_of(const float* x, int64_t count) {
  return long_sum(count, [&](auto lanes, int64_t i) FERRULE_INLINE { return lanes.load(x + i); });
}

}  // namespace

void SimdKernels::softmax(const SoftmaxRows& rows) const {
  // Each pass ends in a slow reduction across lanes. Taking several rows through it before the next
  // pass lets those overlap.
  constexpr int64_t group = 8;
  const int64_t count = rows.extent.columns;
  for (int64_t first = 0; first < rows.extent.rows; first += group) {
    const int64_t size = std::min(group, rows.extent.rows - first);
    std::array<float, group> reduced;
    const auto for_each_row = [&](auto pass) FERRULE_INLINE {
      for (int64_t i = 0; i < size; ++i)
        pass(first + i, rows.output.at(first + i, 0).data, reduced[i]);
    };

    for_each_row([&](int64_t row, float* y, float& peak) FERRULE_INLINE {
      const float* x = rows.input.at(row, 0).data;
      const float* mask = rows.mask.at(row, 0).data;
      const auto logit = [&, scale = splat(rows.scale)](auto lanes, int64_t i) FERRULE_INLINE {
        const Vec value =
            hn::MulAdd(lanes.load(x + i), scale, mask != nullptr ? lanes.load(mask + i) : splat(0));
        lanes.store(value, y + i);
        return value;
      };
      const auto larger = [](Vec a, Vec b) FERRULE_INLINE { return hn::Max(a, b); };
      peak =
          hn::GetLane(hn::MaxOfLanes(kFloats, fold(count, splat(-ops::kInfinity), logit, larger)));
    });
    for_each_row([&](int64_t, float* y, float& peak) FERRULE_INLINE {
      fill(y, count, [y, peak = splat(peak)](auto lanes, int64_t i) FERRULE_INLINE {
        return exp2((lanes.load(y + i) - peak) * splat(kLog2E));
      });
    });
    for_each_row([&](int64_t, float* y, float& share)
                     FERRULE_INLINE { share = 1 / sum_of(y, count); });
    for_each_row([&](int64_t, float* y, float& share) FERRULE_INLINE {
      if (rows.zeroes_nan && std::isnan(share))
        return static_cast<void>(std::fill_n(y, count, 0.0F));
      fill(y, count, [y, share = splat(share)](auto lanes, int64_t i) FERRULE_INLINE {
        return lanes.load(y + i) * share;
      });
    });
  }
}

void SimdKernels::normalize(const NormalizedRows& rows) const {
  const int64_t count = rows.extent.columns;
  const float* scale = rows.scale;
  const float* bias = rows.bias;
  for (int64_t row = 0; row < rows.extent.rows; ++row) {
    const float* x = rows.input.at(row, 0).data;
    float* y = rows.output.at(row, 0).data;
    // Centring before squaring keeps the variance of a row far from zero from cancelling.
    const Vec mean = splat(rows.subtracts_mean ? sum_of(x, count) / static_cast<float>(count) : 0);
    const float squares = long_sum(count, [&](auto lanes, int64_t i) FERRULE_INLINE {
      const Vec centred = lanes.load(x + i) - mean;
      return centred * centred;
    });
    const Vec factor = splat(1 / std::sqrt(squares / static_cast<float>(count) + rows.epsilon));
    for_each_vector(count, [&](auto lanes, int64_t i) FERRULE_INLINE {
      Vec value = (lanes.load(x + i) - mean) * factor;
      if (scale != nullptr) value *= lanes.load(scale + i);
      if (bias != nullptr) value += lanes.load(bias + i);
      lanes.store(value, y + i);
    });
  }
}

void SimdKernels::sum_rows(Source x, Extent extent, float factor, float* sums) const {
  for (int64_t row = 0; row < extent.rows; ++row) {
    sums[row] = sum_of(x.at(row, 0).data, extent.columns) * factor;
  }
}

void SimdKernels::sum_columns(Source x, Extent extent, float factor, float* sums) const {
  // Few enough rows at a time that the cache lines of one vector are still there for the next.
  constexpr int64_t band = 32;
  std::fill_n(sums, extent.columns, 0.0F);
  for (int64_t first = 0; first < extent.rows; first += band) {
    const int64_t rows = std::min(band, extent.rows - first);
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
