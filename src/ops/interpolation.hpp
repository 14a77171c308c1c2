#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

// What the operators that read between an image's pixels have in common.
namespace ferrule::ops {

/// Keys's cubic filter. `slope` is its derivative at a distance of 1.
template <class T>
T cubic_weight(T distance, T slope) {
  const T x = std::abs(distance);
  if (x <= 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

/// A weighted sum of some places in an array.
template <class T>
struct Blend {
  const int64_t* offsets;
  const T* weights;
  int64_t count;

  /// `kWidth` adjacent sums, which stay in registers.
  template <int kWidth, class Source>
  [[gnu::always_inline]] void apply(const Source* source, T* output) const {
    std::array<T, kWidth> sums{};
    for (int64_t tap = 0; tap < count; ++tap) {
      const Source* place = source + offsets[tap];
#pragma GCC unroll 32
      for (int i = 0; i < kWidth; ++i) sums[i] += weights[tap] * place[i];
    }
#pragma GCC unroll 32
    for (int i = 0; i < kWidth; ++i) output[i] = sums[i];
  }

  /// One sum for each of `length` adjacent elements.
  template <class Source>
  void apply(const Source* source, T* output, int64_t length) const {
    int64_t i = 0;
    for (; i + 32 <= length; i += 32) apply<32>(source + i, output + i);
    for (; i + 4 <= length; i += 4) apply<4>(source + i, output + i);
    for (; i < length; ++i) apply<1>(source + i, output + i);
  }

  /// The same for elements that are these strides apart.
  [[gnu::always_inline]] void apply(const T* source, int64_t source_stride, T* output,
                                    int64_t output_stride, int64_t length) const {
    if (length >= 4 && source_stride == 1 && output_stride == 1)
      return apply(source, output, length);
    for (int64_t i = 0; i < length; ++i) {
      apply<1>(source + i * source_stride, output + i * output_stride);
    }
  }
};

}  // namespace ferrule::ops
