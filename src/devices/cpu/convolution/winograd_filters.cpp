#include "devices/cpu/convolution/winograd_filters.hpp"

#include <numeric>

namespace ferrule::cpu {
namespace {

// For each point, what it takes of each of a piece's taps: G, or for a square form G (x) G.
std::vector<std::vector<float>> filter_transform(WinogradForm form) {
  const std::vector<double> points = form.points();
  std::vector<std::vector<double>> across;
  for (const double point : points) {
    double scale = 1;
    for (const double other : points) scale /= other == point ? 1 : point - other;
    std::vector<double>& powers = across.emplace_back(1, scale);
    while (std::ssize(powers) < form.taps) powers.push_back(powers.back() * point);
  }
  across.emplace_back(form.taps).back() = 1;  // infinity

  const std::vector<std::vector<double>> one_row{{1}};
  std::vector<std::vector<float>> coefficients;
  for (const auto& by_y : form.is_square ? across : one_row) {
    for (const auto& by_x : across) {
      std::vector<float>& own = coefficients.emplace_back();
      for (const double y : by_y) {
        for (const double x : by_x) own.push_back(static_cast<float>(y * x));
      }
    }
  }
  return coefficients;
}

// [channels, taps..., filters]
View by_channel(const Tensor& filters) {
  const View view = view_of(filters);
  return view.transposed(ending_with(0, all_axes(view.rank())));
}

}  // namespace

std::vector<Interval> winograd_pieces(WinogradForm form, const Shape& filters) {
  const int64_t taps = element_count(std::span(filters).subspan(2)), across = filters.back();
  if (form.is_square) return {{0, taps}};
  std::vector<Interval> pieces;
  for (int64_t row = 0; row < taps; row += across) {
    for (int64_t first = 0; first < across; first += form.taps)
      pieces.push_back({row + first, row + std::min(first + form.taps, across)});
  }
  return pieces;
}

Arithmetic WinogradFilters::arithmetic_for(const Hardware& hardware, int64_t depth,
                                           int64_t filters) {
  // Points come from beyond the nearest cache, and each meets few panels. On Zen 5, pairing gained
  // a tenth at 256 channels, and nothing at 128.
  if (!hardware.allows_int16 && std::min(depth, filters) < 256) return Arithmetic::f32;
  return choose_arithmetic(hardware, depth, filters);
}

WinogradFilters::WinogradFilters(const Hardware& hardware, const Shape& shape, WinogradForm form)
    : hardware_(hardware),
      channels_(shape[1]),
      filters_(shape[0]),
      form_(form),
      pieces_(winograd_pieces(form, shape)) {
  const Arithmetic arithmetic = arithmetic_for(hardware, depth(), filters_);
  if (arithmetic != Arithmetic::f32) scaled_.emplace(hardware, arithmetic, depth());
}

Operand WinogradFilters::plan(StepBuilder& steps, const Tensor& filters) const {
  const auto fill = [&](void* memory) {
    const Tensor elements = on_loan(filters);
    auto* weights = static_cast<float*>(memory);
    if (scaled_) find_factors(steps.team(), elements, weights);
    steps.team().for_each(
        blocks(), [&](int64_t block, int /*thread*/) { transform(elements, block, weights); });
  };
  const auto arithmetic = static_cast<int64_t>(scaled_ ? scaled_->arithmetic() : Arithmetic::f32);
  const Shape parameters{form_.outputs, form_.point_count(), hardware_.kernels->lanes, arithmetic};
  return steps.prepared(filters, {"winograd", parameters},
                        View::dense({offset_of(blocks() - 1, form_.point_count())}), fill);
}

void WinogradFilters::find_factors(Team& team, const Tensor& filters, float* factors) const {
  const std::vector<double> by_tap =
      mean_squares(*hardware_.kernels, team, by_channel(filters), filters.data<float>());
  std::vector<double> means;
  for (const Interval piece : pieces_) {
    for (auto taps = by_tap.begin(); taps != by_tap.end(); taps += pieces_.back().end) {
      means.push_back(std::reduce(taps + piece.begin, taps + piece.end) /
                      static_cast<double>(piece.size()));
    }
  }
  scaled_->find_factors(means, factors);
}

void WinogradFilters::transform(const Tensor& filters, int64_t block, float* weights) const {
  const Kernels& kernels = *hardware_.kernels;
  const int64_t columns = filters_in(block);
  const View all = by_channel(filters), own = all.sliced(all.rank() - 1, 0, columns);
  std::vector<float> taps(own.size());
  StridedCopy(element::f32, own, View::dense(own.shape))
      .run(filters.data<float>() + block * kBlock * all.strides.back(), taps.data());

  const View matrix = View::dense({depth(), columns});
  std::vector<float> transformed(matrix.size());
  for (int64_t point = 0; const std::vector<float>& coefficients : filter_transform(form_)) {
    const float* row = coefficients.data();
    for (float* next = transformed.data(); const Interval piece : pieces_) {
      for (int64_t channel = 0; channel < channels_; ++channel, next += columns) {
        const int64_t first_tap = channel * pieces_.back().end + piece.begin;
        kernels.multiply_unpacked({.rows = {&row, 1, 1, piece.size()},
                                   .matrix = {&taps[first_tap * columns], columns},
                                   .columns = columns,
                                   .output = {next, columns}});
      }
    }
    float* packed = weights + offset_of(block, point++);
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
          : cpu::multiply(hardware_, rows, {matrix, depth(), columns}, {0, columns}, destination);
}

}  // namespace ferrule::cpu
