#include "ops/fft.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>
#include <span>

namespace ferrule::ops {
namespace {

using Point = Fft::Point;
using Factor = std::complex<double>;

// A stage costs each point about half its radix in products, and the chirp costs it some forty.
constexpr int64_t kMaxRadix = 61;

Point operator+(Point a, Point b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
Point operator-(Point a, Point b) { return {a.real - b.real, a.imaginary - b.imaginary}; }
Point operator*(Point a, double b) { return {a.real * b, a.imaginary * b}; }
Point operator*(Point a, Factor b) {
  return {a.real * b.real() - a.imaginary * b.imag(), a.real * b.imag() + a.imaginary * b.real()};
}
Point times_i(Point a) { return {-a.imaginary, a.real}; }
Point conjugate(Point a) { return {a.real, -a.imaginary}; }

Factor root_of_unity(int64_t power, int64_t order) {
  return std::polar(
      1.0, -2 * std::numbers::pi * static_cast<double>(power) / static_cast<double>(order));
}

// Fours, and then primes in ascending order.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t prime = 2; prime * prime <= length; ++prime) {
    for (; length % prime == 0; length /= prime) radices.push_back(prime);
  }
  if (length > 1) radices.push_back(length);
  return radices;
}

// The transform of `radix` points that are `gap` apart, given to `store(index, point)`.
[[gnu::always_inline]] inline void butterfly(const Point* x, int64_t gap, auto radix,
                                             const Factor* roots, auto store) {
  if (radix == 2) {
    store(0, x[0] + x[gap]);
    store(1, x[0] - x[gap]);
  } else if (radix == 4) {
    const Point even = x[0] + x[2 * gap], odd = x[gap] + x[3 * gap];
    const Point across = x[0] - x[2 * gap], turned = times_i(x[gap] - x[3 * gap]);
    store(0, even + odd);
    store(1, across - turned);
    store(2, even - odd);
    store(3, across + turned);
  } else {  // Opposite points have conjugate factors, so they are taken in pairs.
    std::array<Point, kMaxRadix / 2 + 1> sums, differences;
    Point total = x[0];
    for (int64_t k = 1; k <= radix / 2; ++k) {
      sums[k] = x[k * gap] + x[(radix - k) * gap];
      differences[k] = times_i(x[k * gap] - x[(radix - k) * gap]);
      total = total + sums[k];
    }
    store(0, total);
    for (int64_t j = 1; j <= radix / 2; ++j) {
      Point cosines = x[0], sines{};
      for (int64_t k = 1, power = j; k <= radix / 2; ++k) {
        cosines = cosines + sums[k] * roots[power * gap].real();
        sines = sines + differences[k] * roots[power * gap].imag();
        power += power + j < radix ? j : j - radix;
      }
      store(j, cosines + sines);
      store(radix - j, cosines - sines);
    }
  }
}

// Splits each of `count` interleaved transforms into `radix` shorter ones, in Stockham's order.
void run_stage(const Point* from, Point* to, std::span<const Factor> roots, int64_t count,
               auto radix) {
  const int64_t gap = std::ssize(roots) / radix;
  for (int64_t start = 0; start < gap; start += count) {
    for (int64_t i = 0; i < count; ++i) {
      butterfly(from + start + i, gap, radix, roots.data(), [&](int64_t j, Point point) {
        to[start * radix + j * count + i] = j == 0 ? point : point * roots[j * start];
      });
    }
  }
}

}  // namespace

Fft::Fft(int64_t length) : radices_(radices_of(length)) {
  const bool needs_chirp = !radices_.empty() && radices_.back() > kMaxRadix;
  const auto size =
      needs_chirp ? static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1)) : length;
  for (int64_t i = 0; i < size; ++i) roots_.push_back(root_of_unity(i, size));
  if (!needs_chirp) return;

  radices_ = radices_of(size);
  std::vector<Point> filter(workspace_size());
  for (int64_t i = 0; i < length; ++i) {
    chirp_.push_back(root_of_unity(i * i % (2 * length), 2 * length));
    filter[i] = filter[(size - i) % size] = Point{{1}, {0}} * std::conj(chirp_[i]);
  }
  for (const Point& point : std::span(run_stages(filter.data(), filter.data() + size), size)) {
    chirp_spectrum_.push_back(Factor(point.real[0], point.imaginary[0]) /
                              static_cast<double>(size));
  }
}

Point* Fft::run_stages(Point* data, Point* spare) const {
  int64_t count = 1;
  for (const int64_t radix : radices_) {
    switch (radix) {
      case 4: run_stage(data, spare, roots_, count, std::integral_constant<int64_t, 4>()); break;
      case 5: run_stage(data, spare, roots_, count, std::integral_constant<int64_t, 5>()); break;
      default: run_stage(data, spare, roots_, count, radix);
    }
    std::swap(data, spare);
    count *= radix;
  }
  return data;
}

const Point* Fft::transform(Point* workspace) const {
  const int64_t size = std::ssize(roots_), length = std::ssize(chirp_);
  Point* const spare = workspace + size;
  if (chirp_.empty()) return run_stages(workspace, spare);

  for (int64_t i = 0; i < length; ++i) workspace[i] = workspace[i] * chirp_[i];
  std::fill(workspace + length, spare, Point{});
  const Point* spectrum = run_stages(workspace, spare);
  // The inverse transform is the forward one between two conjugations.
  for (int64_t i = 0; i < size; ++i) workspace[i] = conjugate(spectrum[i] * chirp_spectrum_[i]);
  const Point* convolved = run_stages(workspace, spare);
  for (int64_t i = 0; i < length; ++i) workspace[i] = conjugate(convolved[i]) * chirp_[i];
  return workspace;
}

}  // namespace ferrule::ops
