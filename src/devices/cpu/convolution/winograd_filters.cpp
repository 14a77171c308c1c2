#include "devices/cpu/convolution/winograd_filters.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t kWinogradTaps = 9;

// G (x) G, which takes a filter's nine taps to the points.
std::vector<float> filter_transform(int64_t m) {
  const std::vector<double> points = winograd_points(m);
  std::vector<std::array<double, 3>> g;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    g.push_back({scale, scale * point, scale * point * point});
  }
  g.push_back({0, 0, 1});  // infinity
  std::vector<float> coefficients;
  for (const auto& y : g) {
    for (const auto& x : g) {
      for (int tap = 0; tap < kWinogradTaps; ++tap)
        coefficients.push_back(static_cast<float>(y[tap / 3] * x[tap % 3]));
    }
  }
  return coefficients;
}

// [channels, taps..., filters]
View by_channel(const Tensor& filters) { return view_of(filters).transposed({1, 2, 3, 0}); }

}  // namespace

Arithmetic WinogradFilters::arithmetic_for(const Hardware& hardware, int64_t channels,
                                           int64_t filters) {
  // Points come from beyond the nearest cache, and each meets few panels. On Zen 5, pairing gained
  // a tenth at 256 channels, and nothing at 128.
  if (!hardware.allows_int16 && std::min(channels, filters) < 256) return Arithmetic::f32;
  return choose_arithmetic(hardware, channels, filters);
}

WinogradFilters::WinogradFilters(const Hardware& hardware, int64_t channels, int64_t filters,
                                 int64_t m)
    : hardware_(hardware), channels_(channels), filters_(filters), m_(m) {
  const Arithmetic arithmetic = arithmetic_for(hardware, channels, filters);
  if (arithmetic != Arithmetic::f32) scaled_.emplace(hardware, arithmetic, channels);
}

Operand WinogradFilters::plan(StepBuilder& steps, const Tensor& filters) const {
  const auto fill = [&](void* memory) {
    const Tensor elements = on_loan(filters);
    auto* weights = static_cast<float*>(memory);
    if (scaled_) {
      const std::vector<double> by_tap = mean_squares(*hardware_.kernels, steps.team(),
                                                      by_channel(filters), elements.data<float>());
      std::vector<double> means(channels_);
      for (size_t i = 0; i < by_tap.size(); ++i)
        means[i / kWinogradTaps] += by_tap[i] / kWinogradTaps;
      scaled_->find_factors(means, weights);
    }
    steps.team().for_each(
        blocks(), [&](int64_t block, int /*thread*/) { transform(elements, block, weights); });
  };
  const auto arithmetic = static_cast<int64_t>(scaled_ ? scaled_->arithmetic() : Arithmetic::f32);
  return steps.prepared(filters, {"winograd", {m_, hardware_.kernels->lanes, arithmetic}},
                        View::dense({offset_of(blocks() - 1, winograd_point_count(m_))}), fill);
}

void WinogradFilters::transform(const Tensor& filters, int64_t block, float* weights) const {
  const Kernels& kernels = *hardware_.kernels;
  const int64_t points = winograd_point_count(m_), columns = filters_in(block);
  const View all = by_channel(filters), own = all.sliced(3, 0, columns);
  std::vector<float> taps(own.size());
  StridedCopy(element::f32, own, View::dense(own.shape))
      .run(filters.data<float>() + block * kBlock * all.strides[3], taps.data());

  const std::vector<float> coefficients = filter_transform(m_);
  const View matrix = View::dense({channels_, columns});
  std::vector<float> transformed(matrix.size());
  for (int64_t point = 0; point < points; ++point) {
    const float* row = &coefficients[point * kWinogradTaps];
    for (int64_t channel = 0; channel < channels_; ++channel) {
      kernels.multiply_unpacked({.rows = {&row, 1, 1, kWinogradTaps},
                                 .matrix = {&taps[channel * kWinogradTaps * columns], columns},
                                 .columns = columns,
                                 .output = {&transformed[channel * columns], columns}});
    }
    float* packed = weights + offset_of(block, point);
    if (scaled_) {
      scaled_->pack(matrix, transformed.data(), weights, packed);
    } else {
      Packer(matrix, kernels).pack(transformed.data(), packed);
    }
  }
}

void WinogradFilters::multiply(const Rows& rows, const float* weights, int64_t block, int64_t point,
                               Target products) const {
  const float* matrix = weights + offset_of(block, point);
  const int64_t columns = filters_in(block);
  const Destination destination{.output = products, .is_cached = true};
  scaled_ ? scaled_->multiply(rows, matrix, columns, {0, columns}, destination)
          : cpu::multiply(hardware_, rows, {matrix, channels_, columns}, {0, columns}, destination);
}

}  // namespace ferrule::cpu
