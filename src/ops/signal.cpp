#include "ops/signal.hpp"

#include <algorithm>

#include "base/dispatch.hpp"
#include "ops/checks.hpp"

namespace ferrule::ops {
namespace {

// The signals along one axis of an array of real or complex numbers.
template <class T>
struct Signals {
  T* data;
  int64_t length;
  int64_t parts;
  int64_t stride;

  Signals(const Array& array, int64_t axis)
      : data(array.data<T>()),
        length(array.shape[axis]),
        parts(array.shape.back()),
        stride(array.size(axis + 1, array.rank())) {}

  T* operator[](int64_t index) const {
    const auto [outer, inner] = std::div(index * parts, stride);
    return data + outer * length * stride + inner;
  }
};

Fft::Lanes lanes_of(double first, double second) {
  static_assert(Fft::kLanes == 2);
  return Fft::Lanes{first, second};
}

template <class T>
void transform_signals(const Fourier& op, const Fft& fft, const Signals<T> input,
                       const Signals<T> output, Interval signals, Fft::Point* points) {
  const int64_t length = fft.length();
  const bool mirrors = op.is_inverse && op.is_onesided;
  const int64_t given = std::min(input.length, mirrors ? length / 2 + 1 : length);
  // The inverse transform is the forward one between two conjugations.
  const double sign = op.is_inverse ? -1 : 1;
  const double scale = op.is_inverse ? 1 / static_cast<double>(length) : 1;

  for (int64_t first = signals.begin; first < signals.end; first += Fft::kLanes) {
    const int64_t count = std::min(Fft::kLanes, signals.end - first);
    const T *a = input[first], *b = input[first + count - 1];
    for (int64_t i = 0, at = 0; i < given; ++i, at += input.stride) {
      points[i].real = lanes_of(a[at], b[at]);
      points[i].imaginary = input.parts == 2 ? lanes_of(a[at + 1], b[at + 1]) * sign : Fft::Lanes{};
    }
    std::fill(points + given, points + length, Fft::Point{});
    for (int64_t i = 1; mirrors && 2 * i < length; ++i) {
      points[length - i] = {points[i].real, -points[i].imaginary};
    }
    const Fft::Point* spectra = fft.transform(points);
    for (int64_t lane = 0; lane < count; ++lane) {
      T* result = output[first + lane];
      for (int64_t i = 0; i < output.length; ++i, result += output.stride) {
        result[0] = static_cast<T>(spectra[i].real[lane] * scale);
        if (mirrors) continue;
        // The sign of mere rounding would turn such a bin's phase from pi to -pi.
        const bool is_real = input.parts == 1 && (i == 0 || 2 * i == length);
        result[1] = is_real ? 0 : static_cast<T>(spectra[i].imaginary[lane] * (sign * scale));
      }
    }
  }
}

// The `index`th of a list of lengths, which must be positive.
Dim length_from(const ValueInfo& list, size_t index, std::string_view what) {
  const Dim length = list.contents ? (*list.contents)[index] : Dim::unknown();
  require(!length.is_constant() || (length.value() > 0 && length.value() <= 1 << 30),
          "{} cannot be {}", what, length);
  return length;
}

}  // namespace

ValueInfo Frames::infer(Inputs inputs) const {
  const Dims& shape = inputs[0].shape;
  require(shape.size() == 3, "expected signals of rank 3, found {}", shape);
  const Dim length = length_from(inputs[1], 0, "a frame's length");
  const Dim step = length_from(inputs[1], 1, "the step between frames");
  const Dim slack = shape[1] - length;
  require(!slack.is_constant() || slack.value() >= 0,
          "the signals {} are shorter than a frame of {}", shape, length);
  return {inputs[0].type, {shape[0], floor_div(slack, step) + 1, length, shape[2]}};
}

std::optional<View> Frames::view(const View& input, Inputs inputs, const Shape& output) const {
  View frames{output, input.strides, input.offset};
  const int64_t step = inputs[1].contents.value()[1].value();
  frames.strides.insert(frames.strides.begin() + 1, step * input.strides[1]);
  return frames;
}

ValueInfo Fourier::infer(Inputs inputs) const {
  Dims shape = inputs[0].shape;
  require(axis + 1 < std::ssize(shape), "axis {} of {} is not one of the signal's", axis, shape);
  require(may_equal(shape.back(), 1) || may_equal(shape.back(), 2),
          "the last axis of {} must hold a real or a complex number", shape);
  const Dim length = length_from(inputs[1], 0, "a transform's length");
  shape[axis] = is_onesided && !is_inverse ? floor_div(length, 2) + 1 : length;
  shape.back() = is_onesided && is_inverse ? 1 : 2;
  return {require_real(inputs[0].type), std::move(shape)};
}

void Fourier::transform(const Fft& fft, const Array& input, const Array& output, Interval signals,
                        Fft::Point* workspace) const {
  visit_real(input.type, [&]<class T> {
    transform_signals<T>(*this, fft, {input, axis}, {output, axis}, signals, workspace);
  });
}

void Fourier::evaluate(Arrays inputs, Arrays outputs) const {
  const Array& output = outputs[0];
  const Fft fft(*inputs[1].data<int64_t>());
  std::vector<Fft::Point> workspace(fft.workspace_size());
  transform(fft, inputs[0], output, {0, output.size(0, output.rank() - 1) / output.shape[axis]},
            workspace.data());
}

}  // namespace ferrule::ops
