#pragma once

#include "base/arithmetic.hpp"
#include "graph/op.hpp"
#include "ops/fft.hpp"

namespace ferrule::ops {

/// Overlapping stretches of signals [batch, samples, parts], as [batch, frames, length, parts].
/// Inputs: the signals, and a vector of the frames' length and the step between them.
struct Frames {
  static constexpr std::string_view name = "Frames";

  ValueInfo infer(Inputs inputs) const;
  std::optional<View> view(const View& input, Inputs inputs, const Shape& output) const;
  bool operator==(const Frames&) const = default;
};

/// The discrete Fourier transform along `axis`, computed in f64. The last axis holds a real part,
/// and perhaps an imaginary one. Inputs: the signals, and the length to pad or cut them to.
struct Fourier {
  static constexpr std::string_view name = "Fourier";
  int64_t axis;
  bool is_inverse = false;
  /// The signals are real, and their spectra lack the half that mirrors the other.
  bool is_onesided = false;

  /// Computes some of the signals, which are numbered in row-major order.
  void transform(const Fft& fft, const Array& input, const Array& output, Interval signals,
                 Fft::Point* workspace) const;

  Role role(size_t input) const { return input == 0 ? Role::computed : Role::sizing; }
  ValueInfo infer(Inputs inputs) const;
  void evaluate(Arrays inputs, Arrays outputs) const;
  bool operator==(const Fourier&) const = default;
};

}  // namespace ferrule::ops
