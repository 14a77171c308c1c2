#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace ferrule::ops {

/// The discrete Fourier transform of one length, any length, in O(n log n).
class Fft {
 public:
  /// It transforms this many signals at once, one in each lane of a vector.
  static constexpr int64_t kLanes = 2;
  using Lanes = double __attribute__((vector_size(kLanes * sizeof(double))));
  struct Point {
    Lanes real;
    Lanes imaginary;
  };

  explicit Fft(int64_t length);

  int64_t length() const { return std::ssize(chirp_.empty() ? roots_ : chirp_); }
  /// In points.
  int64_t workspace_size() const { return 2 * std::ssize(roots_); }
  /// The signals are at the start of `workspace`. Returns where in it their spectra are.
  const Point* transform(Point* workspace) const;

 private:
  using Factor = std::complex<double>;

  /// The transform of as many points as there are roots, which ends up in one of the two arrays.
  Point* run_stages(Point* data, Point* spare) const;

  std::vector<int64_t> radices_;
  std::vector<Factor> roots_;
  /// A length with a large prime factor becomes a convolution with a chirp (Bluestein's algorithm).
  std::vector<Factor> chirp_;
  std::vector<Factor> chirp_spectrum_;
};

}  // namespace ferrule::ops
